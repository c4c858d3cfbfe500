"""The work of install.sh. Its arguments are what the head offers, as JSON, and "join" or "install".

It prints the shell words that run Baton, or with "install" the path of the launcher. A download gets its final name
by a rename, once it is whole and checked, so any number of installers can share a folder.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import gzip
import hashlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
import zlib
from typing import IO, Any, Callable, Dict, Iterator, cast

Json = Dict[str, Any]

TRIES = 4
LOCK_PATIENCE_SECONDS = 120
ABANDONED_SECONDS = 3600
DRAFT = ".draft-"
SIZES = ".sizes.json"
ELSEWHERE = "Set BATON_INSTALL_DIR to another folder."
CURL_CANNOT_WRITE, CURL_UNKNOWN_AUTHORITY = 23, 60
# Some releases after the oldest one that will do, such as 21, cannot load an ES module with require().
NODE_PROBE = "process.features.require_module ? process.versions.node : process.version"


class Failure(Exception):
    """Its message names the cause and the remedy."""


def say(text: str) -> None:
    print(f"baton: {text}", file=sys.stderr, flush=True)


def run(argv: list[str], stdin: str = "") -> tuple[int, str, str]:
    """The status and the output of a program."""
    try:
        done = subprocess.run(argv, input=stdin.encode(), capture_output=True)
    except OSError as error:
        return 126, "", str(error.strerror)
    return done.returncode, done.stdout.decode(errors="replace").strip(), done.stderr.decode(errors="replace").strip()


def refusal_in(path: str) -> str:
    try:
        with open(path, "rb") as body:
            return "".join(filter(str.isprintable, json.loads(body.read(4096))["error"]["message"]))
    except (OSError, ValueError, LookupError, TypeError):
        return "That is not an answer of Baton. Check BATON_JOIN_URL, and any proxy on the way."


def fetch(sha256: str, path: str) -> None:
    head = os.environ.get("BATON_JOIN_URL", "").rstrip("/")
    if not head:
        raise Failure("Set BATON_JOIN_URL to the address of the head, and BATON_TOKEN to a token for workers.")
    # On standard input, where "ps" does not show them.
    options = {"url": f"{head}/install/{sha256}", "header": "Authorization: Bearer " + os.getenv("BATON_TOKEN", "")}
    config = "".join(f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in options.items())
    patience = ["--connect-timeout", "20", "--speed-limit", "1", "--speed-time", "60"]
    for tries_left in reversed(range(TRIES)):
        code, status, complaint = run(["curl", "-gsSK-", *patience, "-w", "%{http_code}", "-o", path], config)
        if code == 0 and status == "200":
            return
        if code == CURL_CANNOT_WRITE:
            raise OSError(errno.EIO, "the disk or your quota may be full")
        if code == CURL_UNKNOWN_AUTHORITY:
            raise Failure(f"{complaint.splitlines()[0]}. For a private authority, name its PEM file in SSL_CERT_FILE.")
        if code == 0 and status in ("401", "403"):
            raise Failure(f"The head refused the token in BATON_TOKEN. {refusal_in(path)}")
        problem = complaint if code else f"The head answered {status}. {refusal_in(path)}"
        if not tries_left or (code == 0 and status < "500"):
            raise Failure(f"The download failed. {problem}")
        say(f"Trying the download again. {problem}")
        time.sleep(2 ** (TRIES - tries_left - 1) / 2)


def inflate_checked(source: str, path: str, download: Json) -> None:
    digest = hashlib.sha256()
    with gzip.open(source) as packed, open(path, "wb") as plain:
        with contextlib.suppress(gzip.BadGzipFile, EOFError, zlib.error):
            for block in iter(lambda: packed.read(1 << 20), b""):
                digest.update(block)
                plain.write(block)
                if plain.tell() > download["bytes"]:
                    break
    os.remove(source)
    if digest.hexdigest() != download["sha256"]:
        raise Failure(
            "A download does not have the hash that this script names, so none of it was installed. "
            "It was changed on the way, or the files of the head were: then restart the head, and get a new line."
        )


def unpack_package(source: str, folder: str) -> dict[str, int]:
    sizes = {}
    with tarfile.open(source, "r:", encoding="utf-8") as archive:
        for member in archive:
            path = os.path.join(folder, member.name)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "wb") as file:
                shutil.copyfileobj(cast(IO[bytes], archive.extractfile(member)), file)
            sizes[member.name] = member.size
    return sizes


def unpack_node(source: str, folder: str) -> dict[str, int]:
    os.chmod(source, 0o755)
    os.rename(source, os.path.join(folder, "node"))
    return {"node": os.path.getsize(os.path.join(folder, "node"))}


def is_whole(folder: str) -> bool:
    """False also after a power cut has emptied some of its files, or a purge of old files has taken them."""
    try:
        with open(os.path.join(folder, SIZES)) as file:
            return all(os.path.getsize(os.path.join(folder, name)) == size for name, size in json.load(file).items())
    except (OSError, ValueError):
        return False


@contextlib.contextmanager
def taking_turns(home: str) -> Iterator[None]:
    """Only spares the head equal downloads. If the file system has no locks, or the holder hangs, each goes on."""
    with open(os.path.join(home, ".lock"), "a") as lock:
        for tries in range(LOCK_PATIENCE_SECONDS * 5):
            try:
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except OSError as error:
                if error.errno not in (errno.EAGAIN, errno.EACCES):
                    break
            if tries == 0:
                say(f"Waiting for another installation into {home}")
            time.sleep(0.2)
        yield


def remove_abandoned_drafts(home: str) -> None:
    for entry in os.scandir(home):
        with contextlib.suppress(OSError):
            if entry.name.startswith(DRAFT) and entry.stat().st_mtime < time.time() - ABANDONED_SECONDS:
                shutil.rmtree(entry.path)


@contextlib.contextmanager
def draft_in(home: str) -> Iterator[str]:
    draft = tempfile.mkdtemp(prefix=DRAFT, dir=home)
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def install(home: str, name: str, download: Json, unpack: Callable[[str, str], dict[str, int]]) -> str:
    """The folder that holds `download`, which is fetched unless it is there."""
    folder = os.path.join(home, name.lower() + "-" + download["sha256"][:16])
    if is_whole(folder):
        return folder
    with taking_turns(home), draft_in(home) as draft:
        if is_whole(folder):
            return folder
        remove_abandoned_drafts(home)
        packed, plain, new, damaged = (os.path.join(draft, part) for part in ("packed", "plain", "new", "damaged"))
        say(f"Downloading {name} from the head")
        fetch(download["sha256"], packed)
        inflate_checked(packed, plain, download)
        os.mkdir(new)
        sizes = unpack(plain, new)
        with open(os.path.join(new, SIZES), "w") as file:
            json.dump(sizes, file)
        if os.path.exists(folder) and not is_whole(folder):
            with contextlib.suppress(FileNotFoundError):
                os.rename(folder, damaged)
        try:
            os.rename(new, folder)
        except OSError as error:
            # Otherwise another installer was first, with the same files.
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
    return folder


def fault_of_node(program: str, oldest: str) -> str | None:
    code, version, complaint = run([program, "-p", NODE_PROBE])
    if code:
        return "does not run here: " + (complaint.splitlines() or [f"it ended with {code}"])[0]
    with contextlib.suppress(ValueError):
        if [int(part) for part in version.split(".")[:2]] >= [int(part) for part in oldest.split(".")[:2]]:
            return None
    return f"is too old ({version})"


def choose_node(home: str, head: Json) -> str:
    oldest, offered = head["oldest_node"], head["node"]
    system, _, _, _, machine = os.uname()
    own = shutil.which("node")
    fault = fault_of_node(own, oldest) if own else None
    if own and not fault:
        return os.path.abspath(own)
    lack = f"{own} {fault}" if own else "This machine has no Node"
    if not offered or system != "Linux":
        fault = "is handed out only from Linux to Linux"
    elif offered["machine"] != machine:
        fault = "is for " + offered["machine"]
    elif os.statvfs(home).f_flag & os.ST_NOEXEC:
        raise Failure(f"{lack}, and none can run from {home}, which is mounted with noexec. {ELSEWHERE}")
    else:
        program = os.path.join(install(home, "Node", offered, unpack_node), "node")
        fault = fault_of_node(program, oldest)
        if not fault:
            return program
    raise Failure(
        f"{lack}, and the Node of the head {fault}. Install Node {oldest} or later for {machine}, "
        "from the packages of this system, nodejs.org or conda-forge. Put it on PATH, and run this again."
    )


def write_launcher(home: str, command: str) -> str:
    path = os.path.join(home, "bin", "baton")
    text = os.fsencode(f'#!/bin/sh\nexec {command} "$@"\n')
    with contextlib.suppress(OSError), open(path, "rb") as file:
        if file.read() == text:
            return path
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with draft_in(home) as draft:
        with open(os.open(os.path.join(draft, "baton"), os.O_WRONLY | os.O_CREAT, 0o755), "wb") as file:
            file.write(text)
        os.rename(os.path.join(draft, "baton"), path)
    return path


def warn_without_sandbox() -> None:
    fault = "bwrap is not on PATH. To get one, install the package bubblewrap."
    if shutil.which("bwrap"):
        isolation = ["--unshare-user-try", "--unshare-pid", "--ro-bind", "/", "/", "--proc", "/proc"]
        code, _, complaint = run(["bwrap", *isolation, "/bin/sh", "-c", ":"])
        if code == 0:
            return
        fault = f'bubblewrap does not work here ({complaint}). "baton doctor" has the remedy.'
    say(f"Jobs will have no sandbox, and can do all that this user can: {fault}")


def main(head: Json, mode: str) -> None:
    data = os.getenv("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    home = os.path.abspath(os.getenv("BATON_INSTALL_DIR") or os.path.join(data, "baton-install"))
    try:
        os.makedirs(home, exist_ok=True)
        node = choose_node(home, head)
        package = install(home, "Baton", head["package"], unpack_package)
        command = shlex.join([node, os.path.join(package, head["main"])])
        launcher = write_launcher(home, command)
    except OSError as error:
        raise Failure(f"Cannot install into {home}: {error.strerror}. {ELSEWHERE}") from error
    say("Baton {} is installed. Its command is {}".format(head["version"], shlex.quote(launcher)))
    warn_without_sandbox()
    sys.stdout.buffer.write(os.fsencode(launcher if mode == "install" else command))


if __name__ == "__main__":
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # An exit unwinds, which removes the draft. What the caller ignores, as nohup does, stays ignored.
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        main(json.loads(sys.argv[1]), sys.argv[2])
    except Failure as failure:
        say(str(failure))
        sys.exit(1)
