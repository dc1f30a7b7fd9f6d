const [queryInput, statusSelect, countOutput] = ["query", "status", "count"].map((id) => document.getElementById(id));
const runs = [...document.querySelectorAll(".run")].map((element) => {
  const fields = [...element.querySelectorAll(".name, .cause")];
  return { element, text: fields.map((field) => field.textContent).join(" ").toLowerCase() };
});

function filterRuns() {
  const terms = queryInput.value.toLowerCase().split(/\s+/);
  let visibleCount = 0;
  for (const { element, text } of runs) {
    element.hidden = !(element.classList.contains(statusSelect.value) && terms.every((term) => text.includes(term)));
    visibleCount += !element.hidden;
  }
  countOutput.value = `${visibleCount} of ${runs.length}`;
}

queryInput.addEventListener("input", filterRuns);
statusSelect.addEventListener("change", filterRuns);
document.getElementById("show-failed")?.addEventListener("click", () => {
  [queryInput.value, statusSelect.value] = ["", "failed"];
  filterRuns();
});
filterRuns();
