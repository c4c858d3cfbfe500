"""What is kept of each call of `train` or `fit` from one attempt to the next, and which record is whose.

    _baton/.call-1/call.json    the Record
    _baton/.call-1/save-7/      the save that it names, in the framework's own format

The Trainer pushes no name that starts with `_` to a hub, and a script's glob finds none that starts with `.`.
On several nodes, node 0 writes the Record, and each node its part of the save. A restore gives every node all of it.
"""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from .identity import Identity
from .worker import JOB_ID, RUN_DIR, SAVES_DIR, Unsupported

FORMAT = 1
# Among the notes, which an older Baton passes over: how many processes made the save.
PROCESSES = "processes"
# When torchrun restarts its ranks, they make their calls again.
CLAIMS_DIR = RUN_DIR / f"auto-resume.claims-{os.environ.get('TORCHELASTIC_RESTART_COUNT', '0')}"


@dataclass
class Record:
    name: str
    job_id: str
    identity: Identity
    # Its place among the calls of its attempt, from 1.
    position: int
    step: int = 0
    saves: int = 0
    # How long the last save took.
    seconds: float | None = None
    finished: bool = False
    # What the adapter wants to remember.
    notes: dict[str, Any] = field(default_factory=dict)

    @property
    def folder(self) -> Path:
        return SAVES_DIR / self.name

    @property
    def save(self) -> Path | None:
        path = self.folder / f"save-{self.saves}"
        return path if path.is_dir() else None

    def was_saved_by_other_than(self, processes: int) -> bool:
        return bool(self.notes.get(PROCESSES, processes) != processes)

    def write(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        draft = self.folder / "call.json.new"
        draft.write_text(json.dumps({"format": FORMAT, **asdict(self)}))
        draft.replace(self.folder / "call.json")


def read_records() -> list[Record]:
    records = []
    for path in SAVES_DIR.glob(".call-*/call.json"):
        fields = json.loads(path.read_text())
        if fields.pop("format") > FORMAT:
            raise Unsupported("its saves were made by a newer Baton")
        records.append(Record(**{**fields, "identity": Identity(**fields["identity"])}))
    return sorted(records, key=lambda record: record.position)


def claim(name: str) -> bool:
    """True for only one caller in an attempt, whichever process it is in."""
    try:
        (CLAIMS_DIR / name).mkdir(parents=True)
    except FileExistsError:
        return False
    return True


def likeness(record: Record, identity: Identity, position: int, processes: int) -> int:
    """0 unless the record can be trusted to be this call's. A script may skip calls, so position is not enough."""
    old = record.identity
    same_data, same_place = old.data == identity.data, old.place == identity.place
    same_settings, same_position = old.settings == identity.settings, record.position == position
    # A job that goes on from another's checkpoint is meant to change its settings.
    # A script may also derive its learning rate or its accumulation from the number of processes.
    may_differ = record.job_id != JOB_ID or (same_position and record.was_saved_by_other_than(processes))
    if old.model != identity.model or not (same_settings or may_differ):
        return 0
    # Taking another call's finished record would skip a whole training, so that needs more.
    trusted = same_data and same_place if record.finished else same_data + same_place + same_position >= 2
    return trusted * (8 * same_settings + 4 * same_data + 2 * same_place + same_position)


def claim_record(identity: Identity, processes: int) -> tuple[Record, bool]:
    """This call's record, which may be a new one. With it, whether a save that seems meant for it is passed over."""
    position = next(number for number in count(1) if claim(f"position-{number}"))
    records = read_records()
    for record in sorted(records, key=lambda record: -likeness(record, identity, position, processes)):
        if likeness(record, identity, position, processes) and claim(record.name):
            record.finished &= record.job_id == JOB_ID or record.identity.settings == identity.settings
            record.job_id, record.identity = JOB_ID, identity
            return record, False
    passes_over = any(
        record.position == position and not record.finished and not (CLAIMS_DIR / record.name).exists()
        for record in records
    )
    names = (f".call-{number}" for number in count(1))
    name = next(name for name in names if not (SAVES_DIR / name).exists() and claim(name))
    return Record(name, JOB_ID, identity, position), passes_over
