"""A model's files, whose every byte follows from a plan and a step. A few tensors change from one step to the next.

As a program it takes a list of [plan, rank, step], and prints the SHA-256 of each file that they call for.
"""

from __future__ import annotations

import functools
import hashlib
import io
import json
import re
import shutil
import struct
import sys
import zipfile
from pathlib import Path
from typing import Any

STEPS_PER_CHANGE_OF_COPIES = 6


@functools.lru_cache(maxsize=64)
def tensor(name: str, size: int) -> bytes:
    return hashlib.shake_128(name.encode()).digest(size)


def as_safetensors(note: dict[str, str], tensors: list[bytes]) -> bytes:
    header: dict[str, object] = {"__metadata__": note}
    start = 0
    for index, data in enumerate(tensors):
        header[f"layer.{index}"] = {"dtype": "U8", "shape": [len(data)], "data_offsets": [start, start + len(data)]}
        start += len(data)
    text = json.dumps(header).encode()
    return b"".join([struct.pack("<Q", len(text)), text, *tensors])


def as_zip(note: dict[str, str], tensors: list[bytes]) -> bytes:
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        archive.writestr(zipfile.ZipInfo("model/data.pkl"), json.dumps(note))
        for index, data in enumerate(tensors):
            archive.writestr(zipfile.ZipInfo(f"model/data/{index}"), data)
    return out.getvalue()


def as_raw(note: dict[str, str], tensors: list[bytes]) -> bytes:
    return b"".join([f"raw {json.dumps(note)}".encode().ljust(1024), *tensors])


FORMATS = {"safetensors": as_safetensors, "pt": as_zip, "bin": as_raw}


class Weights:
    """One rank's files in the current folder: the last save, and at times a best one and a former best one."""

    def __init__(self, plan: dict[str, Any], rank: int = 0) -> None:
        self.plan = plan
        self.rank = rank
        self.last, self.best, self.former = (
            f"{name}-rank{rank}.{plan['format']}" for name in ("last", "best", "former")
        )
        self.on_disk: dict[str, int] = {}

    def content(self, step: int) -> bytes:
        # The history grows, so the tensors lie at other offsets in each save.
        note = {"step": str(step), "history": "." * step}
        tensors = [
            tensor(f"{each['seed']} {self.rank} {step // each['period']}", each["bytes"])
            for each in self.plan["tensors"]
        ]
        return FORMATS[self.plan["format"]](note, tensors)

    def wanted_at(self, step: int) -> dict[str, int]:
        """Each file, with the step that it holds. The last save is written last."""
        copies: dict[str, int] = {}
        for index in range(1, step // STEPS_PER_CHANGE_OF_COPIES + 1):
            change = self.plan["changes"][index % len(self.plan["changes"])]
            if change == "copy":
                copies[self.best] = (index - 1) * STEPS_PER_CHANGE_OF_COPIES
            elif change == "rename" and self.best in copies:
                copies[self.former] = copies.pop(self.best)
            elif change == "delete" and copies:
                del copies[max(copies)]
        return {**dict(sorted(copies.items(), reverse=True)), self.last: step}

    def load(self) -> int | None:
        """The step of the last save, if there is one. Raises ValueError if a file has a byte that its step has not."""
        for name in filter(lambda each: Path(each).exists(), (self.last, self.best, self.former)):
            data = Path(name).read_bytes()
            found = re.search(rb'"step": "(\d+)"', data[:1024])
            if not found or data != self.content(int(found[1])):
                raise ValueError(f"{name}, of {len(data)} bytes, is no save that was made: {data[:80]!r}")
            self.on_disk[name] = int(found[1])
        return self.on_disk.get(self.last)

    def save(self, step: int) -> None:
        wanted = self.wanted_at(step)
        for name, its_step in wanted.items():
            if self.on_disk.get(name) == its_step:
                continue
            source = next((other for other, held in self.on_disk.items() if held == its_step), None)
            target = Path(name if self.plan["in_place"] else f"rank{self.rank}.tmp")
            if source is None:
                target.write_bytes(self.content(its_step))
            elif source in wanted:
                shutil.copyfile(source, target)
            else:
                target = Path(source)
                del self.on_disk[source]
            target.replace(name)
            self.on_disk[name] = its_step
        for name in self.on_disk.keys() - wanted.keys():
            Path(name).unlink()
            del self.on_disk[name]


if __name__ == "__main__":
    hashes = {}
    for its_plan, its_rank, last_step in json.loads(sys.argv[1]):
        weights = Weights(its_plan, its_rank)
        for path, held_step in weights.wanted_at(last_step).items():
            hashes[path] = hashlib.sha256(weights.content(held_step)).hexdigest()
    print(json.dumps(hashes))
