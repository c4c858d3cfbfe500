from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress

from pathspec import GitIgnoreSpec

# No name holds it. At the end of both pattern and path, it keeps a pattern from matching all that is below a match.
_END = "\0"
# Git knows these within brackets, and pathspec does not.
_CLASSES = {
    "digit": "0-9",
    "lower": "a-z",
    "upper": "A-Z",
    "alpha": "a-zA-Z",
    "alnum": "a-zA-Z0-9",
    "xdigit": "a-fA-F0-9",
    "blank": " \t",
    "space": " \t\r\n",
}


class Rule:
    """One line of a .gitignore or .batonignore."""

    def __init__(self, folder: str, line: str) -> None:
        self._prefix = os.path.join(folder, "")
        self.includes = line.startswith("!")
        pattern = re.sub(r"((?:\\.)?) *$", r"\1", line[self.includes :], count=1)
        # For an include that names a path, the part before any wildcard.
        self.leads_to: str | None = None
        if self.includes and re.search(r"/\S", pattern) and not pattern.startswith("**"):
            start = re.split(r"[*?[]", pattern)[0].strip()
            self.leads_to = self._prefix + start.lstrip("/").replace("/", os.sep)
        self._folders_only = pattern.endswith("/")
        pattern = re.sub(r"(^|/)\*\*$", r"\1**/*", pattern.removesuffix("/"))
        pattern = re.sub(r"\[:(\w+):]", lambda match: _CLASSES.get(match[1], match[0]), pattern)
        escape = "\\" if pattern.startswith(("!", "#")) else ""
        self._spec = GitIgnoreSpec.from_lines([escape + pattern + _END])

    def matches(self, path: str, is_folder: bool) -> bool:
        return (is_folder or not self._folders_only) and self._spec.match_file(path[len(self._prefix) :] + _END)


def _decode(data: bytes) -> str:
    """As editors and shells save it. Git reads any bytes, so a comment in an old encoding must not stop an upload."""
    encoding = "utf-8"
    if re.match(rb"\xff\xfe|[^\0]\0", data):
        encoding = "utf-16-le"
    elif re.match(rb"\xfe\xff|\0[^\0]", data):
        encoding = "utf-16-be"
    return data.decode(encoding, errors="replace").removeprefix("\ufeff")


def rules_in(folder: str, name: str) -> list[Rule]:
    """The rules of the file of that name in this folder."""
    path = os.path.join(folder, name)
    if not os.path.isfile(path):
        return []
    with open(path, "rb") as file:
        lines = re.split(r"\r\n?|\n", _decode(file.read()))
    rules = []
    for line in lines:
        if line.strip() and not line.startswith("#"):
            # In git, a pattern that makes no sense matches nothing.
            with suppress(ValueError, re.error):
                rules.append(Rule(folder, line))
    return rules


def rule_for(rules: Sequence[Rule], path: str, is_folder: bool) -> Rule | None:
    """The last rule that matches decides."""
    return next((rule for rule in reversed(rules) if rule.matches(path, is_folder)), None)


def may_include_within(rules: Sequence[Rule], folder: str) -> bool:
    """Whether an include may name something within this folder."""
    inside = os.path.join(folder, "")
    return any(
        rule.leads_to and (rule.leads_to.startswith(inside) or inside.startswith(rule.leads_to)) for rule in rules
    )
