"""Trains on one node, and checks all that it is given: inputs, packages, GPUs and each byte of a restored save.

It says BROKEN at anything wrong. Its result is summed from its log file, which only checkpoints carry on.
"""

from __future__ import annotations

import hashlib
import importlib
import json
import os
import signal
import sys
import time
from pathlib import Path

from weights import Weights

CONFIG = json.loads(os.environ["TRAINING_CONFIG"])
STEP_SECONDS = 0.1
PLANNED_EXIT_CODE = 7
LOG = Path("train.log")
stopping: list[bool] = []
weights = Weights(CONFIG["weights"])


def require(condition: bool, what: object) -> None:
    if not condition:
        print("BROKEN", what)
        sys.exit(3)


def check_surroundings() -> None:
    for path, sha256 in CONFIG.get("files", {}).items():
        require(hashlib.sha256(Path(os.path.expandvars(path)).read_bytes()).hexdigest() == sha256, path)
    for name, value in CONFIG.get("variables", {}).items():
        require(os.environ.get(name) == value, name)
    for name in CONFIG.get("imports", []):
        require(name == importlib.import_module(name).NAME, name)
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES", "")
    require(len(set(gpus.split(",")) - {""}) == CONFIG.get("gpus", 0), f"the GPUs {gpus}")
    if "SECRET" in os.environ:
        print("the secret is", os.environ["SECRET"])


def log_up_to(step: int) -> str:
    return "".join(f"{each}\n" for each in range(1, step + 1))


def load() -> int:
    try:
        saved = weights.load()
    except ValueError as error:
        require(False, error)
    step = saved or 0
    logged = LOG.read_text() if LOG.exists() else ""
    if CONFIG["commits"] and os.environ.get("BATON_RESUMED"):
        require(weights.on_disk == weights.wanted_at(step), weights.on_disk)
        require(logged == log_up_to(step), f"at step {step} the log ends {logged[-20:]!r}")
    # Without commits the log may be ahead, and a checkpoint may hold nothing else.
    require(logged.startswith(log_up_to(step)), f"at step {step} the log ends {logged[-20:]!r}")
    if CONFIG.get("takes_resume_args"):
        given = [Path(path).name for path in sys.argv[1:]]
        require(given == ([] if saved is None else [weights.last]), sys.argv)
    return step


def save(step: int) -> None:
    weights.save(step)
    if CONFIG["commits"]:
        commit = Path(os.environ["BATON_COMMIT_FILE"])
        commit.touch()
        while commit.exists():
            if stopping:
                sys.exit(0)
            time.sleep(0.02)


def heed_requests(step: int) -> None:
    if stopping:
        if not CONFIG["commits"]:
            save(step)
        sys.exit(0)
    asked = os.environ.get(CONFIG.get("request_variable", ""), "")
    if os.path.exists(asked):
        os.remove(asked)
        save(step)


def pass_gate(step: int) -> None:
    """From its step on, a closed gate makes the script fail, or wait in silence."""
    gate = CONFIG.get("gate")
    while gate and step >= gate["step"] and not os.path.exists(gate["path"]):
        if gate["fails"]:
            print("fails on purpose", file=sys.stderr)
            sys.exit(PLANNED_EXIT_CODE)
        heed_requests(step)
        time.sleep(STEP_SECONDS)


def main() -> None:
    check_surroundings()
    if "stray" in CONFIG:
        Path("model.ckpt").write_text(CONFIG["stray"])
    os.chdir(os.environ["OUTPUT_DIR"])
    step = load()
    if CONFIG["handler"]:
        signal.signal(signal.SIGTERM, lambda *_: stopping.append(True))
    print("from", step)
    with LOG.open("a") as log:
        log.truncate(len(log_up_to(step)))
        while step < CONFIG["steps"]:
            pass_gate(step)
            time.sleep(STEP_SECONDS)
            step += 1
            print(f"step {step} square={step * step}")
            print(step, file=log, flush=True)
            if step % CONFIG["save_every"] == 0:
                save(step)
            heed_requests(step)
    save(step)
    total = sum(int(line) ** 2 for line in LOG.read_text().split())
    Path("result.json").write_text(json.dumps({"count": step, "total": total, "epoch": int(os.environ["BATON_EPOCH"])}))


main()
