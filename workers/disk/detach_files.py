"""Moves the files of one folder into another, out of the reach of processes that outlived their worker.

Usage: detach_files.py SOURCE TARGET. Such a process may still be inside SOURCE, or have a file open for writing.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import signal
import stat
import sys


def has_no_writer(path: str) -> bool:
    """Linux grants a read lease only on a file that no process, in any container, has open or mapped for writing."""
    if sys.platform != "linux":
        return False
    with open(path, "rb") as file:
        try:
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError:
            return False
    return True


def detach(name: str, folder_fd: int, path: str, aside: str) -> None:
    if not stat.S_ISREG(os.lstat(name, dir_fd=folder_fd).st_mode):
        return
    os.rename(name, aside, src_dir_fd=folder_fd)
    # Again, now that nobody can put something else in its place.
    found = os.lstat(aside)
    if not stat.S_ISREG(found.st_mode) or found.st_nlink != 1:
        return
    if has_no_writer(aside):
        os.rename(aside, path)
    else:
        shutil.copy2(aside, path)


def main(source: str, target: str) -> None:
    # The holder of a lease is sent this when somebody opens the file.
    signal.signal(signal.SIGIO, signal.SIG_IGN)
    aside = target + ".file"
    for folder, _, names, folder_fd in os.fwalk(source):
        into = os.path.normpath(os.path.join(target, os.path.relpath(folder, source)))
        os.makedirs(into, exist_ok=True)
        for name in names:
            with contextlib.suppress(OSError):
                detach(name, folder_fd, os.path.join(into, name), aside)
            with contextlib.suppress(OSError):
                os.unlink(aside)


if __name__ == "__main__":
    main(*sys.argv[1:])
