"""Makes a training framework save when Baton asks, and resume from that save.

This file is loaded into every interpreter of a job, so it only waits for a framework to be imported.
"""

from __future__ import annotations

import os
import sys
from time import monotonic

TYPE_CHECKING = False  # Importing `typing` would take longer than all the rest.
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# The module that defines a framework's trainer, and the file here that adapts it.
ADAPTERS = {
    "transformers.trainer": "for_transformers",
    "lightning.pytorch.trainer.trainer": "for_lightning",
    "pytorch_lightning.trainer.trainer": "for_lightning",
    "keras": "for_keras",
}
EVENTS_FILE = os.path.join(os.path.dirname(os.environ.get("BATON_COMMIT_FILE", "")), "auto-resume.events")
SECONDS_BETWEEN_IMPORT_REPORTS = 5


def append_event(line: str) -> None:
    """One appending write, so that the lines of several processes do not mix. It imports nothing."""
    try:
        with open(EVENTS_FILE, "ab", buffering=0) as events:
            events.write(line.encode() + b"\n")
    except OSError:
        return


def adapt(module: ModuleType) -> None:
    from importlib import import_module

    from .worker import report, standing_aside_on_error

    report("imported")
    with standing_aside_on_error(f"adapt {module.__name__}"):
        import_module(f"{__name__}.{ADAPTERS[module.__name__]}").adapt(module)


class ImportWatcher:
    """An entry of `sys.meta_path` that leaves the finding to the others, and adapts what they have loaded."""

    def __init__(self) -> None:
        # Another watcher, such as wandb's, may ask every finder again.
        self.finding: set[str] = set()
        self.reported_at = monotonic()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        # On a slow disk, the imports can take minutes. Until they end, the worker cannot tell if a framework is used.
        if monotonic() - self.reported_at >= SECONDS_BETWEEN_IMPORT_REPORTS:
            self.reported_at = monotonic()
            append_event('{"event": "importing"}')
        if name not in ADAPTERS or name in self.finding:
            return None
        from importlib.util import find_spec

        self.finding.add(name)
        try:
            spec = find_spec(name)
        finally:
            self.finding.remove(name)
        loader: Any = spec and spec.loader
        if not hasattr(loader, "exec_module"):
            return spec
        execute = loader.exec_module

        def execute_and_adapt(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name:
                adapt(module)

        loader.exec_module = execute_and_adapt
        return spec


def start() -> None:
    started = any(isinstance(finder, ImportWatcher) for finder in sys.meta_path)
    if "BATON_AUTO_RESUME_DIR" in os.environ and not started:
        sys.meta_path.insert(0, ImportWatcher())
