"""What the supervisor reads in /proc about the processes below it. Without /proc it finds none."""

from __future__ import annotations

# Not `os` and `stat`, whose import every job would pay for.
import _stat as stat
import posix as os

NOT_ON_DISK = (b"/dev/zero", b"/dev/nvidia", b"/memfd:", b"/SYSV", b"anon_inode:")
SHELLS = (b"bash", b"sh", b"dash", b"zsh", b"ash", b"ksh")
SIGINT, SIGQUIT, SIGILL, SIGTERM = 2, 3, 4, 15
KEEPER_NAME = b"baton-exec"

# The supervisor's children that each keep a command beside the script. Nothing from them down is the script's.
keepers: set[int] = set()


def read_proc(path: str) -> bytes:
    try:
        with open(f"/proc/{path}", "rb") as file:
            return file.read()
    except OSError:
        return b""


def list_proc(path: str) -> list[str]:
    try:
        return [name for name in os.listdir(f"/proc/{path}") if name.isdigit()]
    except OSError:
        return []


def stat_fields(pid: int | str) -> list[bytes]:
    """From the state on: the name before it may hold spaces and brackets."""
    return read_proc(f"{pid}/stat").rpartition(b")")[2].split()


def children_by_parent() -> dict[int, list[int]]:
    children: dict[int, list[int]] = {}
    for name in list_proc(""):
        fields = stat_fields(name)
        if fields:
            children.setdefault(int(fields[1]), []).append(int(name))
    return children


def descendants(below_ranks: bool = True) -> list[int]:
    children = children_by_parent()
    found = [pid for pid in children.pop(os.getpid(), []) if pid not in keepers]
    for pid in found:
        if below_ranks or not local_rank(pid):
            found.extend(children.pop(pid, []))
    return found


def local_rank(pid: int) -> bytes:
    return (b"\0" + read_proc(f"{pid}/environ")).partition(b"\0LOCAL_RANK=")[2].partition(b"\0")[0]


def launched_ranks() -> list[int]:
    """The processes that a launcher such as torchrun started, without their data loaders."""
    ranks = {pid: rank for pid in descendants(below_ranks=False) if (rank := local_rank(pid))}
    # Lightning starts the other ranks from its first, and that one passes signals on.
    return list(ranks) if b"0" in ranks.values() else []


def inodes_mapped_for_writing(pid: int) -> list[bytes]:
    """A mapping outlives its descriptor. Its device is left out, since btrfs and overlayfs show another than stat."""
    maps = read_proc(f"{pid}/maps")
    rows = [line.split() for line in maps.splitlines() if b"w-s " in line]
    return [row[4] for row in rows if row[5:] and not row[5].startswith(NOT_ON_DISK)]


def files_open_for_writing() -> bytes:
    lines = []
    for pid in descendants():
        for fd in list_proc(f"{pid}/fd"):
            info = read_proc(f"{pid}/fdinfo/{fd}").split()
            try:
                flags = int(info[info.index(b"flags:") + 1], 8)
                if flags & (os.O_WRONLY | os.O_RDWR):
                    file = os.stat(f"/proc/{pid}/fd/{fd}")
                    if stat.S_ISREG(file.st_mode):
                        lines.append(b"%d %d %d" % (file.st_dev, file.st_ino, bool(flags & os.O_APPEND)))
            except (OSError, ValueError):
                pass  # Closed meanwhile.
        lines.extend(b"- %s 0" % inode for inode in set(inodes_mapped_for_writing(pid)))
    return b"\n".join(lines)


def has_signal(pid: int, mask: bytes, number: int) -> bool | None:
    words = read_proc(f"{pid}/status").split()
    return bool(int(words[words.index(mask) + 1], 16) >> (number - 1) & 1) if mask in words else None


def catches_sigterm(pid: int) -> bool:
    # Without /proc, give the script the chance to save.
    return has_signal(pid, b"SigCgt:", SIGTERM) is not False


def is_shell(pid: int) -> bool:
    """By its program, since its name is that of the script that it runs."""
    try:
        return os.readlink(b"/proc/%d/exe" % pid).rpartition(b"/")[2] in SHELLS
    except OSError:
        return False


def is_in_background(pid: int) -> bool:
    """A shell starts what it runs with `&` deaf to these two."""
    return all(has_signal(pid, b"SigIgn:", number) for number in (SIGINT, SIGQUIT))


def has_handler(pid: int, children: dict[int, list[int]]) -> bool:
    """Whether a command catches SIGTERM, or for a shell, one of those that it runs."""
    return catches_sigterm(pid) or (
        is_shell(pid) and any(has_handler(each, children) for each in children.get(pid, []))
    )


def passes_sigterm_on(shell: int, children: dict[int, list[int]]) -> bool:
    """Whether a shell has a trap for it, and only waits for the background, so that the trap runs at once."""
    own = children.get(shell, [])
    if not (catches_sigterm(shell) and all(map(is_in_background, own))):
        return False
    # For a trap on EXIT, bash catches every fatal signal, and then dies of it without waiting for its children.
    return not (has_signal(shell, b"SigCgt:", SIGILL) and any(has_handler(pid, children) for pid in own))


def below_shells(top: int) -> tuple[list[int], list[int]]:
    """The shells from `top` down that would keep a signal from their commands, and those commands.

    A shell that passes the signal on counts as a command.
    """
    children = children_by_parent()
    shells: list[int] = []
    commands: list[int] = []
    pending = [top]
    for pid in pending:
        if is_shell(pid) and not passes_sigterm_on(pid, children):
            shells.append(pid)
            pending.extend(children.get(pid, []))
        else:
            commands.append(pid)
    return shells, commands


def stop_targets(leader: int) -> tuple[list[int], list[int], list[int]]:
    """Who handles SIGTERM for the script; the shells above them; and the commands whose end is the script's.

    Not a launcher: torchrun would pass the signal on to the ranks' loaders too, and kill them all after 30 s.
    """
    shells, commands = below_shells(leader)
    catching = [pid for pid in commands if catches_sigterm(pid)]
    if ranks := launched_ranks():
        handlers = [pid for pid in ranks if catches_sigterm(pid)]
        awaited = [pid for pid in commands if not is_in_background(pid)] or catching
    else:
        # A TensorBoard in the background does not speak for the trainer.
        foreground = [pid for pid in commands if not is_in_background(pid)] or commands
        handlers = awaited = catching if set(foreground) & set(catching) else []
    if handlers:
        return handlers, shells, awaited
    return [leader] if shells and catches_sigterm(leader) else [], [], []
