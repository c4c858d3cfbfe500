"""A job whose ranks keep in step over sockets, and save a shard each. It says BROKEN if it is given a mixed save."""

from __future__ import annotations

import json
import os
import random
import shutil
import signal
import socket
import sys
import time
from pathlib import Path
from typing import Any, TextIO

from weights import Weights

CONFIG = json.loads(os.environ["TRAINING_CONFIG"])
RANK = int(os.environ.get("BATON_NODE_RANK", "0"))
NODES = int(os.environ.get("BATON_NODES", "1"))
STEP_SECONDS = 0.1
STEPS_PER_SAVE = 6
LONGEST_SKEW_SECONDS = 0.05
stopping: list[bool] = []
weights = Weights(CONFIG["weights"], RANK)


def require(condition: bool, what: object) -> None:
    if not condition:
        print("BROKEN", what)
        sys.exit(3)


def connect() -> list[TextIO]:
    """Rank 0 gets a line to each other rank, and they get one to it."""
    if NODES == 1:
        return []
    address = (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
    if RANK == 0:
        server = socket.create_server(address)
        return [server.accept()[0].makefile("rw") for _ in range(NODES - 1)]
    while True:
        try:
            return [socket.create_connection(address).makefile("rw")]
        except OSError:
            time.sleep(0.02)


def gather(peers: list[TextIO], own: Any) -> list[Any]:
    """Gives every rank the values of all. Like a real collective, it fails or hangs when a rank is gone."""
    if RANK == 0:
        values = [own, *(json.loads(peer.readline()) for peer in peers)]
        for peer in peers:
            print(json.dumps(values), file=peer, flush=True)
        return values
    print(json.dumps(own), file=peers[0], flush=True)
    return list(json.loads(peers[0].readline()))


def numbered_folders() -> list[Path]:
    return sorted(Path().glob("checkpoint-*"), key=lambda path: int(path.name.split("-")[1]))


def load() -> tuple[int, int]:
    # A restored checkpoint may hold only the log.
    if set(os.listdir()) <= {"train.log"}:
        return 0, 0
    folder = numbered_folders()[-1] if CONFIG["numbered"] else Path()
    try:
        first = json.loads((folder / "shard-0.json").read_text())
        shards = [json.loads((folder / f"shard-{rank}.json").read_text()) for rank in range(first["nodes"])]
        own = json.loads((folder / "rng.json").read_text())
        weights.load()
        models = [Weights(CONFIG["weights"], rank) for rank in range(first["nodes"])]
        last_steps = [model.load() for model in models]
    except (OSError, ValueError) as error:
        require(False, error)
    require(all(shard["step"] == first["step"] for shard in shards), shards)
    require(last_steps == [first["step"]] * first["nodes"], (last_steps, first))
    if CONFIG["explicit"]:
        for model in models:
            require(model.on_disk == model.wanted_at(first["step"]), (model.on_disk, first))
    if RANK < first["nodes"]:
        require(own == {"rank": RANK, "step": first["step"]}, (own, first))
    return first["step"], sum(shard["sum"] for shard in shards)


def save(step: int, own_sum: int) -> None:
    time.sleep(random.Random(f"{RANK} {step}").uniform(0, LONGEST_SKEW_SECONDS))
    folder = Path(f"checkpoint-{step}" if CONFIG["numbered"] else ".")
    weights.save(step)
    folder.mkdir(exist_ok=True)
    # Every rank writes this path, each with a content of its own.
    (folder / "rng.json").write_text(json.dumps({"rank": RANK, "step": step}))
    (folder / f"shard-{RANK}.json").write_text(json.dumps({"step": step, "nodes": NODES, "sum": own_sum}))
    if RANK == 0:
        for old in numbered_folders()[:-2]:
            shutil.rmtree(old)
    if CONFIG["explicit"]:
        commit = Path(os.environ["BATON_COMMIT_FILE"])
        commit.touch()
        while commit.exists() and not stopping:
            time.sleep(0.02)


def main() -> None:
    os.chdir(os.environ["OUTPUT_DIR"])
    step, total = load()
    own_sum = total if RANK == 0 else 0
    if CONFIG["handler"]:
        signal.signal(signal.SIGTERM, lambda *_: stopping.append(True))
    print("from", step)
    peers = connect()
    starts = gather(peers, step)
    require(len(set(starts)) == 1, starts)
    while step < CONFIG["steps"]:
        time.sleep(STEP_SECONDS)
        step += 1
        if RANK == 0:
            with open("train.log", "a") as log:
                print(step, file=log)
        if step % NODES == RANK:
            own_sum += step * step
        must_stop = any(gather(peers, bool(stopping)))
        # A commit that was not waited for may still be copying.
        if must_stop and CONFIG["explicit"]:
            return
        if must_stop or step % STEPS_PER_SAVE == 0 or step == CONFIG["steps"]:
            save(step, own_sum)
        if must_stop:
            return
    total = sum(gather(peers, own_sum))
    if RANK == 0:
        result = {"count": step, "total": total, "epoch": int(os.environ["BATON_EPOCH"])}
        Path("result.json").write_text(json.dumps(result))


main()
