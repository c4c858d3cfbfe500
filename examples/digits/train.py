"""Trains a small neural network on scikit-learn's digits, and carries on from its last save.

    baton run examples/digits/train.py

Baton restores OUTPUT_DIR before each attempt, so being resumable takes only `load` and `save` below.
"""

from __future__ import annotations

import json
import os
import time
from pathlib import Path
from typing import Dict

# With one thread, sums always come out in the same order, so a resumed run is exact to the last bit.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from sklearn.datasets import load_digits

Arrays = Dict[str, np.ndarray]

CONFIG = {"lr": 0.05, "epochs": 30, "pause_seconds": 0.0, **json.loads(os.environ.get("TRAINING_CONFIG", "{}"))}
OUTPUT = Path(os.environ.get("OUTPUT_DIR", "output"))
STATE = OUTPUT / "state.npz"
HIDDEN, BATCH, MOMENTUM, TRAIN_ROWS = 64, 32, 0.9, 1400


def fresh_state() -> Arrays:
    random = np.random.default_rng(0)
    weights = {
        "w1": random.normal(0, 0.15, (64, HIDDEN)),
        "b1": np.zeros(HIDDEN),
        "w2": random.normal(0, 0.15, (HIDDEN, 10)),
        "b2": np.zeros(10),
    }
    velocities = {f"velocity_{name}": np.zeros_like(value) for name, value in weights.items()}
    return {**weights, **velocities, "epoch": np.array(0)}


def load() -> Arrays:
    if not STATE.exists():
        return fresh_state()
    state = dict(np.load(STATE))
    print(f"resuming after epoch {state['epoch']}")
    return state


def save(state: Arrays) -> None:
    np.savez(STATE, **state)


def forward(state: Arrays, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    hidden = np.maximum(images @ state["w1"] + state["b1"], 0)
    scores = hidden @ state["w2"] + state["b2"]
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return hidden, odds / odds.sum(axis=1, keepdims=True)


def step(state: Arrays, images: np.ndarray, labels: np.ndarray) -> float:
    hidden, chances = forward(state, images)
    error = (chances - np.eye(10)[labels]) / len(labels)
    hidden_error = (error @ state["w2"].T) * (hidden > 0)
    gradients = {"w1": images.T @ hidden_error, "b1": hidden_error.sum(0), "w2": hidden.T @ error, "b2": error.sum(0)}
    for name, gradient in gradients.items():
        state[f"velocity_{name}"] = MOMENTUM * state[f"velocity_{name}"] - CONFIG["lr"] * gradient
        state[name] = state[name] + state[f"velocity_{name}"]
    return float(-np.log(chances[np.arange(len(labels)), labels] + 1e-12).mean())


def main() -> None:
    images, labels = load_digits(return_X_y=True)
    images = images / 16
    OUTPUT.mkdir(exist_ok=True)
    state = load()

    def accuracy() -> float:
        return float((forward(state, images[TRAIN_ROWS:])[1].argmax(1) == labels[TRAIN_ROWS:]).mean())

    for epoch in range(int(state["epoch"]) + 1, CONFIG["epochs"] + 1):
        # Seeded by the epoch, so that a resumed run sees the same batches.
        batches = np.array_split(np.random.default_rng(epoch).permutation(TRAIN_ROWS), TRAIN_ROWS // BATCH)
        loss = np.mean([step(state, images[rows], labels[rows]) for rows in batches])
        state["epoch"] = np.array(epoch)
        save(state)
        print(f"epoch={epoch} loss={loss:.4f} accuracy={accuracy():.3f}")
        # An epoch takes milliseconds. The demo slows it down, to have a run to interrupt.
        time.sleep(CONFIG["pause_seconds"])

    weights = np.concatenate([state[name].ravel() for name in ("w1", "b1", "w2", "b2")])
    np.save(OUTPUT / "weights.npy", weights)
    (OUTPUT / "result.json").write_text(json.dumps({"accuracy": accuracy()}))


if __name__ == "__main__":
    main()
