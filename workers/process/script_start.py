"""Turns a fork of the supervisor into a job's command. Like the supervisor, it does without the slow import of `os`."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import posix
import sys

SANDBOXED = posix.getpid() == 1
PR_SET_PDEATHSIG = 1


def prctl(option: int, value: int) -> None:
    if sys.platform == "linux" and not SANDBOXED:
        try:
            import ctypes
        except ImportError:
            return
        ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def die_with_parent() -> None:
    prctl(PR_SET_PDEATHSIG, _signal.SIGKILL)


def execute(argv: list[bytes], variables: dict[bytes, bytes]) -> None:
    """Looks for the program on the command's own PATH. Returns only by raising."""
    program = argv[0]
    folders = [b""] if b"/" in program else variables.get(b"PATH", b"/bin:/usr/bin").split(b":")
    failures = []
    for folder in folders:
        try:
            posix.execve(folder + b"/" + program if folder else program, argv, variables)
        except OSError as error:
            failures.append(error)
    # A program that was found and refused says more than the folders that lack it.
    refusals = [error for error in failures if not isinstance(error, (FileNotFoundError, NotADirectoryError))]
    raise refusals[0] if refusals else failures[-1]


def become_script(request: bytes, stdout: int, stderr: int, stdin: int | None = None) -> None:
    folder, count, *rest = request.split(b"\0")
    argv, variables = rest[: int(count)], dict(pair.split(b"=", 1) for pair in rest[int(count) :])
    posix.setsid()
    die_with_parent()
    for ignored_by_python in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(ignored_by_python, _signal.SIG_DFL)
    try:
        posix.write(posix.open("/proc/self/oom_score_adj", posix.O_WRONLY), b"1000")
    except OSError:
        pass
    for target, source in enumerate((stdin or posix.open("/dev/null", posix.O_RDONLY), stdout, stderr)):
        posix.dup2(source, target)
    if stdin and posix.isatty(0):
        import fcntl
        import termios

        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    posix.chdir(folder)
    execute(argv, variables)
