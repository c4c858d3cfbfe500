from __future__ import annotations

import os
import re
import stat
from collections import Counter
from dataclasses import dataclass, field

from .._packing import Entry
from .._progress import format_bytes
from .._settings import max_project_bytes
from .ignore_scope import IgnoreScope

_NEVER_SENT = {".git", ".hg", ".svn", "__pycache__", ".ipynb_checkpoints", ".DS_Store"}
_LARGEST_SCRIPT_BYTES = 256 * 1024
_MOST_UNSENT_PATHS = 100
_BIGGEST_SHOWN = 5
_NOT_UTF8 = re.compile("[\udc80-\udcff]")


@dataclass
class Project:
    """Paths have slashes, and a folder's ends in one."""

    root: str
    # Files, links and empty folders, in a fixed order.
    entries: list[Entry] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    # What the user did not ask to leave out, and may miss, with the reasons.
    unexpected: dict[str, str] = field(default_factory=dict)

    def unsent_paths(self) -> list[str]:
        """What ignore files keep out, without caches and compiled files. The topmost come first."""
        paths = [path for path in self.ignored if not re.search(r"(\.py[co]|_cache/|\.egg-info/)$", path)]
        return sorted(paths, key=lambda path: path.rstrip("/").count("/"))[:_MOST_UNSENT_PATHS]


def _with_unix_lines(path: str, found: os.stat_result) -> bytes | None:
    """A script that was saved on Windows, as bash and `#!` can read it. None for any other file."""
    is_shell = os.path.splitext(path)[1] in (".sh", ".bash")
    if found.st_size > _LARGEST_SCRIPT_BYTES or not (is_shell or found.st_mode & stat.S_IXUSR):
        return None
    with open(path, "rb") as file:
        text = file.read().removeprefix(b"\xef\xbb\xbf")
    if not re.match(rb"[^\n]*\r\n", text) or not (is_shell or text.startswith(b"#!")):
        return None
    return text.replace(b"\r\n", b"\n")


def _is_environment(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, sign)) for sign in ("pyvenv.cfg", "conda-meta"))


def _visit(project: Project, folder: str, prefix: str, scope: IgnoreScope, output: str) -> None:
    names = sorted(os.listdir(folder))
    if not names and prefix and not scope.is_ignored:
        project.entries.append(Entry(prefix))
    for name in names:
        if name in _NEVER_SENT:
            continue
        absolute = os.path.join(folder, name)
        try:
            found = os.lstat(absolute)
        except FileNotFoundError:
            continue
        is_folder = stat.S_ISDIR(found.st_mode)
        path = prefix + _NOT_UTF8.sub("\ufffd", name) + ("/" if is_folder else "")
        if scope.leaves_out(absolute, is_folder):
            project.ignored.append(path)
        elif _NOT_UTF8.search(name):
            project.unexpected[path] = "its name is not UTF-8"
        elif is_folder and _is_environment(absolute):
            continue
        elif absolute == output:
            project.unexpected[path] = "the job's output folder starts empty"
        elif path == "_baton/":
            project.unexpected[path] = "another job's saves; go on from them with resume_from"
        elif is_folder:
            _visit(project, absolute, path, scope.within(absolute), output)
        elif stat.S_ISREG(found.st_mode):
            project.entries.append(Entry(path, found.st_size, _with_unix_lines(absolute, found)))
        elif stat.S_ISLNK(found.st_mode):
            project.entries.append(Entry(path, found.st_size))


def _check_size(project: Project) -> None:
    sizes: Counter[str] = Counter()
    for entry in project.entries:
        top, slash, _ = entry.path.partition("/")
        sizes[top + slash] += entry.size
    total, limit = sum(sizes.values()), max_project_bytes()
    if total > limit:
        biggest = "".join(f"  {format_bytes(size):>10}  {path}\n" for path, size in sizes.most_common(_BIGGEST_SHOWN))
        raise ValueError(
            f"{project.root} holds {format_bytes(total)}, and a project may hold {format_bytes(limit)} "
            f"(BATON_MAX_PROJECT_SIZE). The biggest:\n{biggest}"
            "Name what the job does not need in .batonignore, and send data with upload_input()."
        )


def list_project(folder: str, output_dir: str = "output") -> Project:
    """`output_dir` is left out, as old results there would pass for the job's own."""
    project = Project(os.path.abspath(os.path.expanduser(folder)))
    if not os.path.isdir(project.root):
        raise NotADirectoryError(f"{folder} is not a folder.")
    output = os.path.normpath(os.path.join(project.root, output_dir))
    _visit(project, project.root, "", IgnoreScope.of(project.root), output)
    _check_size(project)
    if not project.entries:
        raise ValueError(f"{project.root} has no files to send, other than ignored ones.")
    return project
