from __future__ import annotations

import os
import subprocess
import unicodedata
from collections.abc import Callable

# Whether git ignores what is at an absolute path, given whether that is a folder.
GitAnswer = Callable[[str, bool], bool]


def _composed(path: str) -> str:
    """On macOS, git composes accents that the disk keeps apart."""
    return unicodedata.normalize("NFC", path)


def _list_files(folder: str, *which: str) -> list[str]:
    words = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z", "--others", "--exclude-standard", *which]
    try:
        output = subprocess.run(words, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return []
    return [_composed(os.path.normpath(os.path.join(folder, name))) for name in os.fsdecode(output).split("\0") if name]


def ask_git(folder: str) -> GitAnswer | None:
    """None if git cannot say, or ignores all of the folder."""
    files = _list_files(folder, "--cached")
    if not files:
        return None
    kept = {_composed(folder)}
    for path in files:
        while path not in kept:
            kept.add(path)
            path = os.path.dirname(path)
    # An empty folder is in neither list.
    ignored = set(_list_files(folder, "--ignored", "--directory"))
    return lambda path, is_folder: _composed(path) not in kept and (not is_folder or _composed(path) in ignored)
