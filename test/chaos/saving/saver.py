"""Saves in the way that TRAINING_CONFIG describes, and notes in a ledger each state that it sets out to write."""

import contextlib
import hashlib
import io
import json
import mmap
import os
import pickle
import random
import shutil
import signal
import sqlite3
import struct
import sys
import threading
import time
import zipfile

plan = json.loads(os.environ["TRAINING_CONFIG"])
epoch = int(os.environ["BATON_EPOCH"])
chance = random.Random(f"{plan['seed']}/{epoch}")
os.chdir(os.environ["OUTPUT_DIR"])
asked_to_stop = False
finished = threading.Event()


def note(**entry):
    with open(plan["ledger"], "a") as ledger:
        ledger.write(json.dumps({"epoch": epoch, **entry}) + "\n")


def is_told(order):
    return os.path.exists(os.path.join(plan["orders"], order))


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def hashes_on_disk():
    paths = [os.path.join(folder, name)[2:] for folder, _, names in os.walk(".") for name in names]
    return {path: sha256(open(path, "rb").read()) for path in paths}


def encode(kind, data):
    if kind == "zip":
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr("data/0", data)
        return buffer.getvalue()
    if kind == "npy":
        header = f"{{'descr': '|u1', 'fortran_order': False, 'shape': ({len(data)},), }}".ljust(117) + "\n"
        return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode() + data
    if kind == "safetensors":
        header = json.dumps({"w": {"dtype": "U8", "shape": [len(data)], "data_offsets": [0, len(data)]}})
        return struct.pack("<Q", len(header)) + header.encode() + data
    if kind == "pickle":
        return pickle.dumps({"w": data})
    return json.dumps({"w": data.hex()}).encode() if kind == "json" else data


def write(path, data, fails):
    half = len(data) // 2
    stall = chance.uniform(0, 3) if chance.random() < 0.08 else chance.uniform(0, plan["stall"])
    with open(path, "w+b" if plan["writer"] == "mmap" else "wb", buffering=0) as file:
        if plan["writer"] == "mmap":
            file.truncate(len(data))
        with mmap.mmap(file.fileno(), 0) if plan["writer"] == "mmap" else contextlib.nullcontext(file) as target:
            target.write(data[:half])
            time.sleep(stall)
            if fails:
                raise RuntimeError("the save failed")
            target.write(data[half:])


def folders():
    return sorted(filter(os.path.isdir, os.listdir()), key=os.path.getmtime)


def write_files(state, contents, failing):
    may_dawdle = bool(plan["folder"] and folders()) and plan["gap"] > 2
    closed_at = None
    for path, data in contents.items():
        if closed_at:
            pause = 2.4 if may_dawdle and chance.random() < 0.2 else plan["pause"]
            time.sleep(pause)
            if time.monotonic() - closed_at > pause + plan["gap"] / 5:
                note(starved=state)
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        write(path + ".tmp" if plan["renames"] else path, data, path == failing)
        if plan["renames"]:
            os.replace(path + ".tmp", path)
        closed_at = time.monotonic()


def save(step, fails=False):
    state = f"{epoch}/{step}"
    folder = plan["folder"].replace("#", str(step))
    contents = {}
    for file in plan["files"]:
        block = hashlib.shake_128(f"{state}/{file['name']}".encode()).digest(file["bytes"])
        contents[os.path.join(folder, file["name"].replace("#", str(step)))] = encode(file["kind"], block)
    note(state=state, step=step, files={path: sha256(data) for path, data in contents.items()})
    task = (state, contents, chance.choice(list(contents)) if fails else None)
    if plan["writer"] == "child" and not fails:
        child = os.fork()
        if child == 0:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            write_files(*task)
            os._exit(0)
        os.waitpid(child, 0)
    elif plan["writer"] == "thread" and not fails:
        thread = threading.Thread(target=write_files, args=task, daemon=True)
        thread.start()
        thread.join()
    else:
        write_files(*task)
    for old in folders()[:-2]:
        shutil.rmtree(old)
    for old in [file["name"].replace("#", str(step - 2)) for file in plan["files"] if "#" in file["name"]]:
        with contextlib.suppress(FileNotFoundError):
            os.remove(old)
    if plan["commits"]:
        open(os.environ["BATON_COMMIT_FILE"], "w").close()
        while os.path.exists(os.environ["BATON_COMMIT_FILE"]):
            time.sleep(0.01)


def load():
    """Fails on a save that is not whole, as a framework would. Given the same one again, it starts over."""
    entries = [json.loads(line) for line in open(plan["ledger"])]
    found = hashes_on_disk()
    begun = [entry for entry in entries if entry.get("files", {}).items() & found.items()]
    if not begun:
        return 0
    newest = max(begun, key=lambda entry: entry["step"])
    if newest["files"].items() <= found.items():
        return newest["step"]
    if not any(entry.get("refused") == newest["state"] for entry in entries):
        note(refused=newest["state"])
        raise RuntimeError("the save is not whole")
    for name in os.listdir():
        shutil.rmtree(name) if os.path.isdir(name) else os.remove(name)
    return 0


def report_progress():
    target = "metrics.json.tmp" if plan["progress"] == "renamed" else "metrics.json"
    while not finished.wait(plan["report_every"]):
        with open(target, "w") as file:
            json.dump({"losses": [chance.random() for _ in range(plan["report_length"])]}, file)
        os.replace(target, "metrics.json")


def keep_database():
    with contextlib.closing(sqlite3.connect("tracker.db")) as database:
        database.execute(f"pragma journal_mode = {plan['database']}")
        database.execute("pragma synchronous = off")
        database.execute("create table if not exists entries (amount, padding)")
        while not finished.wait(0.1):
            for amount in (1, -1):
                database.execute("insert into entries values (?, randomblob(900))", (amount,))
            database.commit()


def hashes_at_rest():
    """A backup may outlast the script's own connection. The last one to close folds the -wal file into the database."""
    while True:
        with contextlib.suppress(FileNotFoundError):
            hashes = hashes_on_disk()
            if not hashes.keys() & {"tracker.db-wal", "tracker.db-shm"}:
                return hashes
        with contextlib.closing(sqlite3.connect("tracker.db")) as database:
            database.execute("select count(*) from entries")


def keep_log():
    with open("history.csv", "a") as log:
        while not finished.wait(0.1):
            print(time.time(), file=log, flush=True)


def keep_mapping():
    with open("features.bin", "w+b") as file:
        file.truncate(4096)
        features = mmap.mmap(file.fileno(), 0)
    while not finished.wait(0.1):
        features[:16] = os.urandom(16)
    features[:5] = b"final"
    features.close()


def on_sigterm(*_):
    global asked_to_stop
    asked_to_stop = True
    if plan["handler"] == "exits":
        sys.exit(0)


def train(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end and not asked_to_stop:
        time.sleep(0.05)


def main():
    step = load()
    if plan["handler"] != "none":
        signal.signal(signal.SIGTERM, on_sigterm)
    chores = {"progress": report_progress, "database": keep_database, "log": keep_log, "mapping": keep_mapping}
    threads = [threading.Thread(target=chore, daemon=True) for name, chore in chores.items() if plan[name]]
    for thread in threads:
        thread.start()
    is_stormy = not is_told("calm")
    if is_stormy and chance.random() < 0.3:
        killer = threading.Timer(chance.uniform(0, 8), lambda: is_told("calm") or os.killpg(0, 9))
        killer.daemon = True
        killer.start()
    train(chance.uniform(0, plan["gap"]))
    while not is_told("finish"):
        step += 1
        is_last = asked_to_stop
        crashes = not is_told("calm") and chance.random() < 0.03
        save(step, fails=crashes or (is_last and plan["handler"] == "fails"))
        if is_last:
            sys.exit(143 if plan["handler"] == "saves, then exits with 143" else 0)
        train(plan["gap"])
        for _ in range(100):
            if is_told("slower") and not is_told("finish"):
                train(0.1)
    finished.set()
    for thread in threads:
        thread.join()
    open("scratch.skip", "w").close()
    note(completed=hashes_at_rest())


main()
