"""Train a camera policy from pixels, then evaluate it as a controller on scenes of a fresh seed.

    python examples/train_policy.py OUTPUT_DIRECTORY

It needs PyTorch. The method is DAgger: the policy drives the cameras, and a teacher that reads the
ground truth in `info` labels each view. The policy sees only what a controller is given: the
views, its own pose, and the target's box in the first view.
"""

import argparse
import csv
import subprocess
import sys
import time
from pathlib import Path

import cv2
import gymnasium
import numpy as np
import torch
from matplotlib.figure import Figure
from torch import nn

import vptz

SIDE, FOV = 64, 45  # the square view's size in pixels, and its field of view in degrees
GRID = SIDE // 4  # the side of the network's heatmap
TEMPLATE_SIDE = 8
LAYOUTS = "square", "atrium", "lab"
COPY_COUNT, BATCH_SIZE, BUFFER_SIZE = 32, 48, 30_000
RANDOMIZE = {"gain": (0.7, 1.3), "offset": (-15, 15)}


class Policy(nn.Module):
    """Locates the target from the view, its motion, and its similarity to the template."""

    def __init__(self):
        super().__init__()
        self.embed_colours = nn.Linear(3, 4, bias=False)
        # Input channels, output channels, stride and dilation.
        layers = (8, 16, 2, 1), (16, 16, 1, 1), (16, 16, 1, 2)
        self.locate = nn.Sequential()
        for inputs, outputs, stride, dilation in layers:
            convolution = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False)
            self.locate.extend([convolution, nn.BatchNorm2d(outputs), nn.ReLU()])
        self.locate.append(nn.Conv2d(16, 1, 3, padding=1))
        self.centre_prior = nn.Parameter(torch.tensor(1.0))
        steps = (torch.arange(GRID) + 0.5) * 2 / GRID - 1
        self.register_buffer("cells", torch.cartesian_prod(-steps, steps).flip(1))  # (right, up)

    def forward(self, images, templates):
        """Return the logits of the target's cell, from `prepare_inputs` as tensors."""
        images, templates = images / 64, templates / 64
        # The colours of four horizontal bands of the template, without its margins.
        keys = self.embed_colours(templates[:, :, 2:-2].reshape(-1, 4, 8, 3).mean(2)).mT
        pixels = self.embed_colours(images[..., :3].flatten(1, 2))
        distances = pixels.square().sum(2, True) - 2 * pixels @ keys + keys.square().sum(1, True)
        similarity = (3 / (1 + 16 * distances)).reshape(images.shape)
        features = torch.cat([images[..., :3] - 1.5, images[..., 3:], similarity], 3)
        logits = self.locate(features.permute(0, 3, 1, 2)).flatten(1)
        return logits - 10 * self.centre_prior * self.cells.square().sum(1)

    @torch.no_grad()
    def choose_actions(self, images, templates):
        """Return (right, up, zoom in): the mean position around the most probable cell."""
        logits = self.eval()(torch.from_numpy(images), torch.from_numpy(templates))
        distances = (self.cells - self.cells[logits.argmax(1), None]).norm(dim=2)
        offsets = logits.masked_fill(distances > 5 / GRID, -torch.inf).softmax(1) @ self.cells
        return nn.functional.pad(offsets, (0, 1)).numpy()


class PolicyController:
    """A vptz controller that steers from the view's pixels, and ignores the tracker's box.

    It needs views of SIDE x SIDE pixels.
    """

    def __init__(self, weights="policy.pt"):
        self.policy = Policy()
        self.policy.load_state_dict(torch.load(weights, weights_only=True))

    def start(self, view, box):
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        template = cv2.warpAffine(view.image, box.get_warp_matrix(64, 64), (64, 64), flags=flags)
        self.templates = template[None, ..., ::-1]
        self.previous = self.build_observations(view)

    def steer(self, view, box, confidence):
        observations, camera = self.build_observations(view), view.camera
        [(right, up, _)] = self.policy.choose_actions(*prepare_inputs(observations, self.previous))
        self.previous = observations
        return camera.pan + right * camera.hfov / 2, camera.tilt + up * camera.fov / 2

    def build_observations(self, view):
        """Return what a vector environment of one copy would observe."""
        images, camera = view.image[None, ..., ::-1].copy(), view.camera
        poses = np.array([[camera.pan, camera.tilt, camera.fov]])
        return {"image": images, "pose": poses, "template": self.templates}


class NoTracker:
    """Reports no box, so that the controller has only the pixels."""

    def start(self, view, box):
        pass

    def update(self, view):
        return None


def prepare_inputs(observations, previous):
    """Return the views at half size with a fourth channel for motion, and small templates.

    The motion is the difference from the previous view, after undoing the camera's rotation.
    """
    images, shift = observations["image"], np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
    aligned = images.copy()
    pose_pairs = zip(previous["pose"].tolist(), observations["pose"].tolist(), strict=True)
    for image, output, poses in zip(previous["image"], aligned, pose_pairs, strict=True):
        source, destination = (vptz.Camera(*pose, SIDE, SIDE) for pose in poses)
        matrix = (2 * np.eye(3) - shift) @ source.homography_to(destination) @ shift
        cv2.warpPerspective(image, matrix, (SIDE, SIDE), output, borderMode=cv2.BORDER_TRANSPARENT)
    rows = images.reshape(-1, SIDE, 3)
    motion = cv2.transform(cv2.absdiff(rows, aligned.reshape(rows.shape)), np.ones((1, 3)))
    templates = np.ascontiguousarray(observations["template"]).reshape(-1, 64, 3)
    return shrink_images(np.dstack([rows, motion]), SIDE // 2), shrink_images(
        templates, TEMPLATE_SIDE
    )


def shrink_images(rows, side):
    """Resize square images that are stacked vertically, and return them as a batch."""
    count = len(rows) // rows.shape[1]
    rows = cv2.resize(rows, (side, side * count), interpolation=cv2.INTER_AREA)
    return rows.reshape(count, side, side, -1)


def generate_scenes(output_directory, seeds, seconds):
    """Return a small scene for each seed. A seed decides the clothes, the paths and the clutter."""
    people = ", ".join(f'{{ name = "p{index}", within = [1.8, 5] }}' for index in range(5))
    sequences = ", ".join(
        f'{{ person = "p{index}", part = "{part}" }}'
        for index in range(5)
        for part in ("torso", "body")
    )
    directories = [output_directory / f"scene-{seed}-{seconds}s" for seed in seeds]
    for seed, directory in zip(seeds, directories, strict=True):
        if not directory.exists():
            scene_path = output_directory / "scene.toml"
            scene_path.write_text(
                f'base = "{LAYOUTS[seed % len(LAYOUTS)]}"\nwidth = 640\nsamples = 1\n'
                f"seconds = {seconds}\npeople = [{people}]\nsequences = [{sequences}]\n"
            )
            arguments = ["generate", scene_path, "--seed", str(seed), "--out", directory]
            subprocess.run([sys.executable, "-m", "vptz", *arguments], check=True)
    return directories


def create_envs(copy_count, scenes, **options):
    options |= {"size": (SIDE, SIDE), "fov": FOV, "observations": ["pose", "template"]}
    return gymnasium.make_vec("vptz.gym:vptz/Camera-v0", copy_count, source=scenes, **options)


def compute_teacher_actions(info):
    """Return the action that centres the true box, and whether the target is in view."""
    x, y, w, h = info.get("true_box", np.zeros((len(info["frame"]), 4))).T
    actions = np.column_stack([(2 * x + w) / SIDE - 1, 1 - (2 * y + h) / SIDE, 0 * x])
    return actions.clip(-1, 1), info["in_view"]


def measure_live_tf(envs, policy):
    """Return the mean live TF of each copy's first episode. No policy means a fixed camera."""
    observations = previous = envs.reset(seed=0)[0]
    values = np.full(envs.num_envs, np.nan)
    while np.isnan(values).any():
        actions = np.zeros((envs.num_envs, 3))
        if policy:
            actions = policy.choose_actions(*prepare_inputs(observations, previous))
        previous = observations
        observations, _, _, truncated, info = envs.step(actions)
        if (is_first := truncated & np.isnan(values)).any():
            values[is_first] = info["metrics"]["live_tf"][is_first]
    return values.mean()


def update_policy(policy, optimizer, images, templates, targets):
    """Take one gradient step. Mirroring and mixing the channels multiply the outfits."""
    channels = torch.randperm(3).tolist()
    images, templates = images[..., [*channels, 3]], templates[..., channels]
    if torch.rand(()) < 0.5:
        images, templates = images.flip(2), templates.flip(2)
        targets = targets * torch.tensor([-1, 1])
    labels = (-((policy.cells - targets[:, None]) * GRID).square().sum(2) / 3).softmax(1)
    loss = nn.functional.cross_entropy(policy.train()(images, templates), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def train_policy(training_scenes, validation_scenes, step_count):
    """Return the policy, its live TF by the number of steps, and that of a fixed camera."""
    torch.manual_seed(0)
    rng, policy = np.random.default_rng(0), Policy()
    optimizer = torch.optim.AdamW(policy.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, step_count, pct_start=0.1)
    envs = create_envs(COPY_COUNT, training_scenes, random_start=True, randomize=RANDOMIZE)
    validation_envs = create_envs(24, validation_scenes)
    buffers = (
        torch.empty((BUFFER_SIZE, SIDE // 2, SIDE // 2, 4), dtype=torch.uint8),
        torch.empty((BUFFER_SIZE, TEMPLATE_SIDE, TEMPLATE_SIDE, 3), dtype=torch.uint8),
        torch.empty((BUFFER_SIZE, 2)),
    )
    curve, sample_count = [(0, measure_live_tf(validation_envs, policy))], 0
    report_steps = {max(1, round(step_count * part)) for part in (0.03, 0.1, 0.4, 1)}
    observations, info = envs.reset(seed=0)
    previous = observations
    for step in range(1, step_count + 1):
        images, templates = prepare_inputs(observations, previous)
        teacher_actions, in_view = compute_teacher_actions(info)
        slots = (sample_count + torch.arange(in_view.sum())) % BUFFER_SIZE
        samples = images, templates, teacher_actions[:, :2].astype(np.float32)
        for buffer, values in zip(buffers, samples, strict=True):
            buffer[slots] = torch.from_numpy(values[in_view])
        sample_count += len(slots)
        batch = torch.randint(min(sample_count, BUFFER_SIZE), (BATCH_SIZE,))
        update_policy(policy, optimizer, *(buffer[batch] for buffer in buffers))
        schedule.step()

        # The teacher intervenes at random, and noise keeps the target off the centre.
        uses_teacher = rng.random((COPY_COUNT, 1)) < max(0.3, 1 - 4 * step / step_count)
        actions = np.where(uses_teacher, teacher_actions, policy.choose_actions(images, templates))
        previous = observations
        observations, *_, info = envs.step(actions + rng.normal(0, (0.15, 0.08, 0), actions.shape))
        if step in report_steps:
            curve.append((step * COPY_COUNT, measure_live_tf(validation_envs, policy)))
            print("{:7} steps: validation live TF {:.3f}".format(*curve[-1]), flush=True)
    fixed_live_tf = measure_live_tf(validation_envs, None)
    envs.close()
    validation_envs.close()
    return policy, curve, fixed_live_tf


def save_curve(output_directory, curve, fixed_live_tf):
    with (output_directory / "curve.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("steps", "live_tf"), *curve])
    figure = Figure((5.6, 2.8), layout="constrained")
    axes = figure.add_subplot(xlabel="environment steps", ylabel="validation live TF", ylim=(0, 1))
    axes.plot(*zip(*curve, strict=True), marker="o", label="policy")
    axes.axhline(fixed_live_tf, color="grey", linestyle="--", label="fixed camera")
    axes.legend(frameon=False, ncols=2)
    figure.savefig(output_directory / "curve.png", dpi=100)


def evaluate_controllers(scenes, weights):
    """Return the mean live TF of each controller under `vptz.evaluate`."""
    options = {"size": (SIDE, SIDE), "fov": FOV, "processing_delay": 0, "in_process": True}
    results = {}
    for label, controller in (
        ("fixed camera", "fixed"),
        ("policy", lambda: PolicyController(weights)),
    ):
        rows = vptz.evaluate(scenes, NoTracker, controllers={label: controller}, **options)
        assert all(row["status"] != "failed" for row in rows)
        results[label] = np.mean([row["live_tf"] for row in rows])
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output_directory", type=Path, help="for the scenes, weights and curve")
    parser.add_argument("--updates", type=int, default=1500, help="the number of gradient steps")
    parser.add_argument("--scenes", type=int, default=9, help="the number of training scenes")
    parser.add_argument("--seconds", type=int, default=16, help="the duration of a test scene")
    parser.add_argument("--test-seed", type=int, default=2000, help="the first of three seeds")
    arguments = parser.parse_args()
    output_directory, seconds, start_time = (
        arguments.output_directory,
        arguments.seconds,
        time.time(),
    )
    output_directory.mkdir(parents=True, exist_ok=True)
    # The network and the images are too small to gain from threads.
    torch.set_num_threads(1)
    cv2.setNumThreads(1)

    training_scenes = generate_scenes(output_directory, range(arguments.scenes), seconds / 2)
    validation_scenes = generate_scenes(output_directory, range(1000, 1002), seconds)
    policy, curve, fixed_live_tf = train_policy(
        training_scenes, validation_scenes, arguments.updates
    )
    torch.save(policy.state_dict(), weights := output_directory / "policy.pt")
    save_curve(output_directory, curve, fixed_live_tf)

    test_seeds = range(arguments.test_seed, arguments.test_seed + len(LAYOUTS))
    test_scenes = generate_scenes(output_directory, test_seeds, seconds)
    for label, live_tf in evaluate_controllers(test_scenes, weights).items():
        print(f"{label}: test live TF {live_tf:.3f}")
    print(f"finished in {time.time() - start_time:.0f} s")


if __name__ == "__main__":
    main()
