"""The line of a job's error that a table shows. shared/contracts/error-words.ts does this for the other lists."""

from __future__ import annotations

import re

_RANK = re.compile(r"^(\[\w+\]: ?)+")
_FRAME = re.compile(r'\s+File ".*", line \d')
_NAMED_AS_ERROR = re.compile(r"[\w.]*(Error|Exception)(:|$)")
_ANY_EXCEPTION = re.compile(r"[A-Za-z_][\w.]*(:|$)")
# What a launcher, or another rank, says once one rank has failed.
_CONSEQUENCE = re.compile(
    r"ChildFailedError|SignalException|CalledProcessError|Process(Raised|Exited)Exception"
    r"|gloo/transport/|DistNetworkError|ncclRemoteError|closed by (remote )?peer|Watchdog caught collective"
)


def cause_of(error: str) -> str:
    """The script's own last exception, or else how it ended."""
    summary, *stderr = error.strip().split("\n")
    cause = summary.removesuffix(":")
    # A process that was killed had no last word, and a summary may already name the exception.
    if re.search(r"ran out of memory|was killed by|exited with code \d+: .", cause):
        return cause
    follows_frame = is_ignored = False
    for line in (_RANK.sub("", each).rstrip() for each in stderr):
        if line.startswith("Exception ignored "):
            is_ignored = True
        elif (_ANY_EXCEPTION if follows_frame else _NAMED_AS_ERROR).match(line):
            if not is_ignored and not _CONSEQUENCE.search(line):
                cause = line
            is_ignored = False
        follows_frame = bool(_FRAME.match(line)) or (follows_frame and line.startswith(" "))
    return cause
