"""The Gymnasium environment, with two policies that bound an agent's return, on two cameras.

python examples/gym_loop.py
"""

import gymnasium
import numpy as np

WIDTH, HEIGHT = 160, 120
# Environment options, and the teacher's action per half view of error.
VARIANTS = {
    "stop-and-go": ({"comm_delay": 0.125}, 1.0),
    "streaming": ({"camera": "ip-dome", "actions": "velocity"}, 0.5),
}


def choose_zero_action(info, gain):
    return np.zeros(3)


def choose_teacher_action(info, gain):
    """Read the ground truth in `info`, which an agent's policy must not use."""
    if "true_box" not in info:
        return np.zeros(3)
    x, y, w, h = info["true_box"]
    right, up = (2 * x + w) / WIDTH - 1, 1 - (2 * y + h) / HEIGHT
    return np.clip([gain * right, gain * up, 0], -1, 1)


for name, (options, gain) in VARIANTS.items():
    with gymnasium.make("vptz.gym:vptz/Camera-v0", size=(WIDTH, HEIGHT), **options) as env:
        for policy in (choose_zero_action, choose_teacher_action):
            observation, info = env.reset(seed=0)
            total_reward, is_done = 0.0, False
            while not is_done:
                observation, reward, terminated, truncated, info = env.step(policy(info, gain))
                total_reward += reward
                is_done = terminated or truncated
            print(f"{name}, {policy.__name__} on {info['sequence']}: return {total_reward:.1f}")
