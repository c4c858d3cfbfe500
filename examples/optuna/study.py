"""Tunes a small model with Optuna. The study stays on this machine, and each trial is a job.

    pip install ./infra/python optuna
    python examples/optuna/study.py --trials 12 --at-once 3

Kill a worker while it runs: its trials go on elsewhere from their last save, and the study never notices.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import random
import time
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import Any

import optuna
from baton_grid import Baton


def train(lr: float, momentum: float, epochs: int, epoch_seconds: float) -> float:
    """Fits y = 3x - 1, and returns the loss. It needs nothing but Python on the worker."""
    save = Path(os.environ["OUTPUT_DIR"], "state.json")
    state: dict[str, Any] = {"epoch": 0, "weights": [0.0, 0.0], "velocity": [0.0, 0.0], "loss": math.inf}
    if save.exists():
        state = json.loads(save.read_text())
        print(f"Going on after epoch {state['epoch']}")

    for epoch in range(state["epoch"] + 1, epochs + 1):
        batch = random.Random(epoch)
        xs = [batch.uniform(-1, 1) for _ in range(256)]
        slope, offset = state["weights"]
        errors = [slope * x + offset - (3 * x - 1) for x in xs]
        gradient = [2 * sum(error * x for error, x in zip(errors, xs)) / len(xs), 2 * sum(errors) / len(xs)]
        velocity = [momentum * before + now for before, now in zip(state["velocity"], gradient)]
        weights = [weight - lr * change for weight, change in zip(state["weights"], velocity)]
        loss = sum(error**2 for error in errors) / len(xs)
        # In place of a real model's work.
        time.sleep(epoch_seconds)
        print(f"epoch={epoch} loss={loss:.6g}")

        state = {"epoch": epoch, "weights": weights, "velocity": velocity, "loss": loss}
        save.write_text(json.dumps(state))
        # Tells Baton that the save is whole, and waits until it has a copy.
        commit = Path(os.environ["BATON_COMMIT_FILE"])
        commit.touch()
        while commit.exists():
            time.sleep(0.02)
    return float(state["loss"])


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--trials", type=int, default=12)
    parser.add_argument("--at-once", type=int, default=3)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--epoch-seconds", type=float, default=0.5)
    options = parser.parse_args()

    study = optuna.create_study(direction="minimize")
    running: dict[Future[float], optuna.Trial] = {}
    with Baton().executor(checkpoint_mode="explicit") as pool:
        print(f"Watch it with: baton compare {pool.group}", flush=True)
        while running or len(study.trials) < options.trials:
            while len(running) < options.at_once and len(study.trials) < options.trials:
                trial = study.ask()
                lr = trial.suggest_float("lr", 0.01, 0.8, log=True)
                momentum = trial.suggest_float("momentum", 0, 0.9)
                running[pool.submit(train, lr, momentum, options.epochs, options.epoch_seconds)] = trial

            for future in wait(running, return_when=FIRST_COMPLETED).done:
                trial = running.pop(future)
                try:
                    loss = future.result()
                except Exception as error:
                    study.tell(trial, state=optuna.trial.TrialState.FAIL)
                    print(f"Trial {trial.number} failed: {error!r}")
                else:
                    study.tell(trial, loss)
                    print(f"Trial {trial.number} has a loss of {loss} with {json.dumps(trial.params)}", flush=True)

    print(f"The best is trial {study.best_trial.number}, with a loss of {study.best_value}.")


if __name__ == "__main__":
    main()
