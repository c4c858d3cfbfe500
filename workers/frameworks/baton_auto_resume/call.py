"""One call of `train` or `fit`: when it saves, and where. The adapters say how."""

from __future__ import annotations

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Callable

from . import worker
from .identity import Identity
from .logged_values import reports
from .ranks import Ranks
from .records import PROCESSES, Record, claim_record

# Fills an empty folder with a save. Every rank calls it, and those of one node share the folder.
Write = Callable[[Path], None]

NOTHING, SAVE, HAND_OFF = range(3)


class Call:
    """Every rank makes the same calls of this class. Only the leader keeps the record and talks to the worker."""

    def __init__(self, ranks: Ranks, record: Record, passes_over: bool) -> None:
        self.ranks = ranks
        self.record = record
        self.passes_over = passes_over
        self.answered = ""
        self.is_saving = True

    @classmethod
    def begin(cls, identify: Callable[[], Identity]) -> Call | None:
        """None if auto_resume must stand aside."""
        ranks, claimed = None, None
        with worker.standing_aside_on_error("take part in this training"):
            ranks = Ranks()
            if ranks.is_leader:
                if len(set(ranks.nodes)) < worker.NODES:
                    worker.report("apart", joined=len(set(ranks.nodes)), nodes=worker.NODES)
                claimed = claim_record(identify(), ranks.size)
        # A training that node 0 has no part in has no leader, and so no record.
        claimed = next(filter(None, ranks.gather(claimed)), None) if ranks else None
        return cls(ranks, *claimed) if ranks and claimed else None

    @property
    def adopted_save(self) -> str:
        """Empty unless this is the call that it is meant for."""
        return worker.ADOPTED_SAVE if self.record.position == 1 and not self.record.saves else ""

    @property
    def is_resized(self) -> bool:
        return self.record.was_saved_by_other_than(self.ranks.size)

    def report(self, event: str, **facts: object) -> None:
        if self.ranks.is_leader:
            worker.report(event, call=self.record.name, **facts)

    def note_start(self, loaded_from: str | None, where: str) -> None:
        """`loaded_from` is "baton" or "script", or None for a start from nothing. Call it once that is loaded."""
        if loaded_from:
            self.report("resumed", by=loaded_from, where=where, finished=self.record.finished)
            if self.is_resized and not self.record.finished:
                self.report("resized", before=self.record.notes[PROCESSES], now=self.ranks.size)
        else:
            self.report("fresh", passes_over=self.passes_over)

    @contextmanager
    def training(self) -> Iterator[None]:
        """Within this, the worker counts on its requests being answered."""
        request = worker.current_request()
        self.answered = "" if request == worker.HAND_OFF else request
        self.report("training", seconds=self.record.seconds)
        try:
            yield
        finally:
            reports.flush()
            self.report("ended")

    def save_if_asked(self, step: int, write: Write) -> None:
        """For every moment between two optimiser steps from which training can go on."""
        if not self.is_saving:
            return
        wish = NOTHING
        request = worker.current_request() if self.ranks.is_leader else ""
        if request and request != self.answered:
            self.answered = request
            wish = HAND_OFF if request == worker.HAND_OFF else SAVE
        wish = self.ranks.highest(wish)
        if wish == NOTHING or not self.save(step, write, commit=wish == SAVE):
            return
        if wish == HAND_OFF:
            # The worker ends this process, and then stores the folder. Any further step would be trained twice.
            self.report("parked", step=step)
            while True:
                time.sleep(60)

    def finish(self, step: int, write: Write) -> None:
        if self.is_saving:
            self.record.finished = True
            self.save(step, write, commit=True)

    def save(self, step: int, write: Write, commit: bool) -> bool:
        """Each stage ends on all nodes before the next begins, so the record never names a save that one lacks."""
        reports.flush()
        started = time.monotonic()
        ranks, record = self.ranks, self.record
        # Checkpoints leave this folder out, so none holds half a save.
        draft = record.folder / "draft"
        save = record.folder / f"save-{record.saves + 1}"

        def prepare() -> None:
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(parents=True)

        def publish() -> None:
            shutil.rmtree(save, ignore_errors=True)
            draft.rename(save)

        def note() -> None:
            record.step, record.saves, record.seconds = step, record.saves + 1, time.monotonic() - started
            self.write_record()

        def remove_older() -> None:
            for older in set(record.folder.glob("save-*")) - {save}:
                shutil.rmtree(older)

        if (
            self.together(prepare, ranks.is_first_on_node)
            and self.together(lambda: write(draft))
            and self.together(publish, ranks.is_first_on_node)
            and self.together(note)
            and self.together(remove_older, ranks.is_first_on_node)
            and self.together(worker.commit, commit and ranks.is_leader)
        ):
            self.report("saved", seconds=time.monotonic() - started)
            return True
        self.is_saving = False
        shutil.rmtree(draft, ignore_errors=True)
        self.report("ended")
        return False

    def write_record(self) -> None:
        """Call it when the record has come to name a new save."""
        self.record.notes[PROCESSES] = self.ranks.size
        if self.ranks.is_leader:
            self.record.write()

    def together(self, work: Callable[[], None], takes_part: bool = True) -> bool:
        """Returns when every rank is done, and gives all the same answer: whether none failed."""
        cause = ""
        try:
            if takes_part:
                work()
        except Exception as error:
            cause = worker.cause_of(error)
        if not self.ranks.highest(bool(cause)):
            return True
        self.report("failed", doing="save", cause=next(filter(None, self.ranks.gather(cause))))
        return False
