"""Runs one command for a worker, and leaves none of its descendants behind.

The worker holds the other end of stdin. When that closes, however the worker died, everything is killed.
Messages both ways are a letter, a 4-byte length and a body; supervisor.ts lists them.
"""

from __future__ import annotations

# Every job pays for these imports, and `signal` and `os` would each add a third or more to the start-up time.
import _signal as signal
import posix as os
import select
import time

from process_tree import catches_sigterm, descendants, files_open_for_writing, keepers, stat_fields, stop_targets
from script_start import SANDBOXED, become_script, die_with_parent, prctl

PR_SET_CHILD_SUBREAPER = 36
PF_EXITING = 0x4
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


class Script:
    def __init__(self) -> None:
        """Forks ahead of the command, which the child reads itself. Returns once that has started, or failed to."""
        # Real pipes, because /dev/stdout cannot be opened on the sockets that Node hands out.
        (out, out_end), (err, err_end), (failure, failure_end) = os.pipe(), os.pipe(), os.pipe()
        self.outputs = {out: b"o", err: b"e"}
        self.status: int | None = None
        self.deadline: float | None = None
        self.terminated = self.killed = self.signalled_from_outside = self.outlived = False
        self.commands = None
        self.leader = os.fork()
        if self.leader == 0:
            try:
                die_with_parent()
                send(b"r")
                become_script(receive()[1], out_end, err_end)
            except OSError as error:
                os.write(failure_end, b"%d %s" % (error.errno, error.strerror.encode()))
            except (ValueError, EOFError) as error:
                os.write(failure_end, b"0 %s" % str(error).encode())
            finally:
                os._exit(127)
        for end in (out_end, err_end, failure_end):
            os.close(end)
        # The script has ended when these have: the leader, or the commands that took a stopped shell's place.
        self.awaited = {self.leader}
        self.worst_status = 0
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
                    if keepers and self.leader not in self.awaited and not descendants():
                        raise ChildProcessError  # Only commands beside the script are left.
                    return True
                keepers.discard(pid)
                if pid in self.awaited:
                    self.note_exit(pid, status)
        except ChildProcessError:
            if self.status is None:  # A shell reaped the last of them just before it was stopped.
                self.status = self.worst_status
            return False

    def note_exit(self, pid: int, status: int) -> None:
        self.awaited.remove(pid)
        if pid == self.leader and status == signal.SIGTERM and self.signalled_from_outside:
            # A shutdown ends a shell at once, while its trainer may be saving.
            orphans = [each for each in descendants() if stat_fields(each)[1:2] == [b"%d" % os.getpid()]]
            self.awaited.update(filter(catches_sigterm, orphans))
            if self.awaited:
                return
        self.worst_status = self.worst_status or status
        if not self.awaited:
            self.status = self.worst_status

    def is_running(self) -> bool:
        self.reap()
        if self.status is not None:
            return False
        # A large process takes seconds to give back its memory after it has called exit.
        return not all(fields and int(fields[6]) & PF_EXITING for fields in map(stat_fields, self.awaited))

    def relay(self, fd: int) -> None:
        chunk = os.read(fd, 1 << 16)
        if chunk:
            send(self.outputs[fd], chunk)
        else:
            del self.outputs[fd]

    def obey(self, order: bytes, body: bytes) -> None:
        if order == b"X":
            self.pass_to_commands(body)
        elif order == b"T" and self.is_running():
            self.terminated = True
            if not self.signalled_from_outside:  # A second signal would interrupt the save.
                self.terminate()
        elif order == b"K":
            self.killed = self.is_running()
            self.kill_all()
            self.deadline = time.monotonic()
        elif order == b"H":
            send(b"a", b"1" if self.is_running() and stop_targets(self.leader)[0] else b"")
        elif order == b"F":
            send(b"a", files_open_for_writing())
        elif order == b"S":
            signalled = self.terminated or self.signalled_from_outside
            send(b"a", b"" if not self.is_running() else b"stopping" if signalled else b"running")
        elif order in (b"P", b"C"):
            for pid in descendants():
                kill(pid, signal.SIGSTOP if order == b"P" else signal.SIGCONT)
            send(b"a")

    def pass_to_commands(self, message: bytes) -> None:
        if not self.commands:
            try:
                from side_commands import SideCommands  # Only now, since most jobs never get a command.
            except ImportError as error:
                return send(b"c", message[:4] + b"g" + str(error).encode())
            self.commands = SideCommands(send, become_script)
        self.commands.obey(message)

    def end_commands(self) -> None:
        """From here on, kill_all takes their processes too."""
        keepers.clear()
        if self.commands:
            try:
                self.commands.close()
            except ConnectionError:
                pass  # The worker is gone.

    def terminate(self) -> None:
        handlers, shells, commands = stop_targets(self.leader)
        # A shell would go on to its next line once the trainer has saved and left, so it ends here.
        for pid in shells:
            halt(pid)
        for pid in handlers or [self.leader]:
            kill(pid, signal.SIGTERM)
        if not shells:
            return
        self.awaited = {pid for pid in commands if stat_fields(pid)} or self.awaited
        # A paused process that loses its shell may be sent SIGHUP.
        for pid in set(descendants()) - set(shells):
            kill(pid, signal.SIGCONT)
        for pid in shells:
            kill(pid)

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
            reads, writes = self.commands.awaited() if self.commands else ([], [])
            ready = select.select([*self.outputs, child_exits, 0, *reads], writes, [], self.deadline and 0.05)
            if self.commands:
                self.commands.serve(ready[0] + ready[1])
            for fd in ready[0]:
                if fd == 0:
                    self.obey(*receive())
                elif fd == child_exits:
                    os.read(fd, 4096)
                elif fd in self.outputs:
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


def halt(shell: int) -> None:
    """Waits until it has stopped. Before that it can still reap a command, whose exit we would never see."""
    while kill(shell, signal.SIGSTOP) and stat_fields(shell)[:1] == [b"R"]:
        time.sleep(0.001)


def main() -> None:
    prctl(PR_SET_CHILD_SUBREAPER, 1)
    child_exits, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    # Handlers, not SIG_IGN, which the script would inherit.
    for number in (signal.SIGCHLD, signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    script = Script()
    try:
        if script.failure:
            send(b"f", script.failure)
            return
        send(b"s", b"" if SANDBOXED else b"%d" % script.leader)
        script.watch(child_exits)
    finally:
        script.end_commands()
        script.kill_all()
    script.report()


def run() -> None:
    try:
        main()
    except (EOFError, ConnectionError):
        pass  # The worker is gone.
    os._exit(0)
