"""Sweep the communication delay for two trackers, and analyse the results with pandas.

python examples/analysis.py
"""

import pandas as pd

import vptz

rows = vptz.evaluate(
    "demo", ["camshift", "stc"], comm_delay=[0, 0.25], processing_delay=0, out="results"
)
runs = pd.DataFrame(rows)
print(runs.pivot_table("live_overlap", index="tracker", columns="comm_delay").round(3))

by_attribute = runs.assign(attribute=runs["attributes"].str.split()).explode("attribute")
print(by_attribute.pivot_table("live_overlap", index="tracker", columns="attribute").round(2))

worst_run = runs.loc[runs["live_overlap"].idxmin()]
steps = pd.read_csv(f"results/runs/{worst_run['run']}/steps.csv")
print(f"The worst run is {worst_run['tracker']} on {worst_run['sequence']}:")
print(steps[["frame", "pan", "tilt", "overlap", "lost"]].head())
