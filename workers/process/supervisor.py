"""Runs one command for a worker, and leaves none of its descendants behind.

The worker holds the other end of stdin. When that closes, however the worker died, everything is killed.
Messages both ways are a letter, a 4-byte length and a body; supervisor.ts lists them.
"""

from __future__ import annotations

# Every job pays for these imports, and `signal` alone would add half to the start-up time.
import _signal as signal
import os
import select
import stat
import sys
import time

LINUX = sys.platform == "linux"
SANDBOXED = os.getpid() == 1
PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36
PF_EXITING = 0x4
NOT_ON_DISK = (b"/dev/zero", b"/dev/nvidia", b"/memfd:", b"/SYSV", b"anon_inode:")
# Helpers such as `tee` and multiprocessing's resource tracker finish just after the leader.
LINGER_SECONDS = 0.5


def send(kind: bytes, body: bytes = b"") -> None:
    rest = memoryview(kind + len(body).to_bytes(4, "big") + body)
    while rest:
        rest = rest[os.write(1, rest) :]


def read_exactly(count: int) -> bytes:
    data = b""
    while len(data) < count:
        chunk = os.read(0, count - len(data))
        if not chunk:
            raise EOFError
        data += chunk
    return data


def receive() -> tuple[bytes, bytes]:
    head = read_exactly(5)
    return head[:1], read_exactly(int.from_bytes(head[1:], "big"))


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


def descendants(stop_at=lambda pid: False) -> list[int]:
    children: dict[int, list[int]] = {}
    for name in list_proc(""):
        fields = stat_fields(name)
        if fields:
            children.setdefault(int(fields[1]), []).append(int(name))
    found = children.pop(os.getpid(), [])
    for pid in found:
        if not stop_at(pid):
            found.extend(children.pop(pid, []))
    return found


def local_rank(pid: int) -> bytes:
    return (b"\0" + read_proc(f"{pid}/environ")).partition(b"\0LOCAL_RANK=")[2].partition(b"\0")[0]


def launched_ranks() -> list[int]:
    """The processes that a launcher such as torchrun started, without their data loaders."""
    ranks = {pid: rank for pid in descendants(stop_at=local_rank) if (rank := local_rank(pid))}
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


def catches_sigterm(pid: int) -> bool:
    words = read_proc(f"{pid}/status").split()
    if b"SigCgt:" not in words:
        return True  # Without /proc, give the script the chance to save.
    return bool(int(words[words.index(b"SigCgt:") + 1], 16) >> (signal.SIGTERM - 1) & 1)


def prctl(option: int, value: int) -> None:
    if LINUX and not SANDBOXED:
        try:
            import ctypes
        except ImportError:
            return
        ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def become_script(request: bytes, stdout: int, stderr: int) -> None:
    folder, count, *rest = request.split(b"\0")
    argv, variables = rest[: int(count)], dict(pair.split(b"=", 1) for pair in rest[int(count) :])
    os.setsid()
    prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.write(os.open("/proc/self/oom_score_adj", os.O_WRONLY), b"1000")
    except OSError:
        pass
    for target, source in enumerate((os.open(os.devnull, os.O_RDONLY), stdout, stderr)):
        os.dup2(source, target)
    os.chdir(folder)
    os.execvpe(argv[0], argv, variables)


class Script:
    def __init__(self, request: bytes) -> None:
        # Real pipes, because /dev/stdout cannot be opened on the sockets that Node hands out.
        (out, out_end), (err, err_end), (failure, failure_end) = os.pipe(), os.pipe(), os.pipe()
        self.outputs = {out: b"o", err: b"e"}
        self.status: int | None = None
        self.deadline: float | None = None
        self.terminated = self.killed = self.signalled_from_outside = self.outlived = False
        self.leader = os.fork()
        if self.leader == 0:
            try:
                become_script(request, out_end, err_end)
            except OSError as error:
                os.write(failure_end, b"%d %s" % (error.errno, error.strerror.encode()))
            except ValueError as error:
                os.write(failure_end, b"0 %s" % str(error).encode())
            finally:
                os._exit(127)
        for end in (out_end, err_end, failure_end):
            os.close(end)
        self.failure = os.read(failure, 4096)
        signal.signal(signal.SIGTERM, self.note_shutdown)

    def note_shutdown(self, *_: object) -> None:
        """Only a shutdown sends us SIGTERM, and it sends the script one too."""
        if self.status is None:
            self.signalled_from_outside = True

    def reap(self) -> bool:
        """Returns whether any descendant is left."""
        try:
            while True:
                pid, status = os.waitpid(-1, os.WNOHANG)
                if pid == 0:
                    return True
                if pid == self.leader:
                    self.status = status
        except ChildProcessError:
            return False

    def is_running(self) -> bool:
        self.reap()
        if self.status is not None:
            return False
        # A large process takes seconds to give back its memory after it has called exit.
        fields = stat_fields(self.leader)
        return not (fields and int(fields[6]) & PF_EXITING)

    def relay(self, fd: int) -> None:
        chunk = os.read(fd, 1 << 16)
        if chunk:
            send(self.outputs[fd], chunk)
        else:
            del self.outputs[fd]

    def obey(self, order: bytes) -> None:
        if order == b"T" and self.is_running():
            self.terminated = True
            if not self.signalled_from_outside:  # A second signal would interrupt the save.
                for pid in self.handlers() or [self.leader]:
                    kill(pid, signal.SIGTERM)
        elif order == b"K":
            self.killed = self.is_running()
            self.kill_all()
            self.deadline = time.monotonic()
        elif order == b"H":
            send(b"a", b"1" if self.is_running() and self.handlers() else b"")
        elif order == b"F":
            send(b"a", files_open_for_writing())
        elif order == b"S":
            signalled = self.terminated or self.signalled_from_outside
            send(b"a", b"" if not self.is_running() else b"stopping" if signalled else b"running")
        elif order in (b"P", b"C"):
            for pid in descendants():
                kill(pid, signal.SIGSTOP if order == b"P" else signal.SIGCONT)
            send(b"a")

    def handlers(self) -> list[int]:
        """Not a launcher: torchrun would pass the signal on to the ranks' loaders too, and kill them all after 30 s."""
        return [pid for pid in launched_ranks() or [self.leader] if catches_sigterm(pid)]

    def kill_all(self) -> None:
        kill(-self.leader)  # All that can be done where there is no /proc.
        delay = 0.001
        while self.reap():
            reached = [kill(pid) for pid in descendants()]
            if reached and not any(reached):
                return  # Another user's, through sudo: waiting would never end.
            time.sleep(delay)
            delay = min(delay * 2, 0.1)

    def watch(self, child_exits: int) -> None:
        while self.reap():
            if self.status is not None:
                self.deadline = self.deadline or time.monotonic() + LINGER_SECONDS
            if self.deadline and time.monotonic() >= self.deadline:
                self.outlived = True
                return
            for fd in select.select([*self.outputs, child_exits, 0], [], [], self.deadline and 0.05)[0]:
                if fd == 0:
                    self.obey(receive()[0])
                elif fd == child_exits:
                    os.read(fd, 4096)
                else:
                    self.relay(fd)

    def report(self) -> None:
        while self.outputs and (ready := select.select(list(self.outputs), [], [], 0)[0]):
            for fd in ready:
                self.relay(fd)
        status = signal.SIGKILL if self.status is None else self.status
        number = os.WTERMSIG(status) if os.WIFSIGNALED(status) else 0
        stopped = self.terminated or (self.killed and number == signal.SIGKILL)
        code = 128 + number if number else os.WEXITSTATUS(status)
        send(b"x", b"%d %d %d %d %d" % (code, number, stopped, self.signalled_from_outside, self.outlived))


def kill(pid: int, number: int = signal.SIGKILL) -> bool:
    """Returns whether we are allowed to."""
    try:
        os.kill(pid, number)
    except OSError as error:
        return not isinstance(error, PermissionError)
    return True


def main() -> None:
    prctl(PR_SET_CHILD_SUBREAPER, 1)
    child_exits, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    # Handlers, not SIG_IGN, which the script would inherit.
    for number in (signal.SIGCHLD, signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    import warnings  # noqa: F401  execvpe imports it; a waiting supervisor has the time now.

    send(b"r")
    script = Script(receive()[1])
    try:
        if script.failure:
            send(b"f", script.failure)
            return
        send(b"s", b"" if SANDBOXED else b"%d" % script.leader)
        script.watch(child_exits)
    finally:
        script.kill_all()
    script.report()


try:
    main()
except (EOFError, ConnectionError):
    pass  # The worker is gone.
os._exit(0)
