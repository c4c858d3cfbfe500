"""The Python client of Baton, which runs ML training jobs on machines that fail."""

from ._client import Baton
from ._driver import Driver
from ._errors import ApiError, BatonError, JobError, Unreachable, WaitTimeout
from ._group import Group
from ._job import Job
from ._progress import Progress
from ._request import JobRequest
from ._types import JobStatus, LogLine, OutputFile

__all__ = [
    "ApiError",
    "Baton",
    "BatonError",
    "Driver",
    "Group",
    "Job",
    "JobError",
    "JobRequest",
    "JobStatus",
    "LogLine",
    "OutputFile",
    "Progress",
    "Unreachable",
    "WaitTimeout",
]
