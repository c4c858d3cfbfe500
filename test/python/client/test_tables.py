import math
from xml.etree import ElementTree

import pytest
from baton_grid._cause import cause_of
from baton_grid._lists import runs_of
from rig import unique
from scripts import NEVER_RUNS

MARKUP = "<img src=x onerror=alert(1)> $a$ &"


def cells(shown):
    return ["".join(each.itertext()) for each in ElementTree.fromstring(shown._repr_html_()).findall(".//tr/*")]


def test_a_users_text_stays_text_in_every_table(baton):
    group = baton.group(unique("tables"))
    jobs = baton.map([{MARKUP: "\x1b[2J"}, {MARKUP: 2}], **NEVER_RUNS, name=MARKUP, group=group.name)
    statuses = baton.jobs(group=group.name)
    for shown in (jobs[0], jobs, jobs[:1], statuses, statuses[1:], group, group.runs()):
        assert {jobs[0].id, MARKUP, "QUEUED"} <= set(cells(shown))
    assert repr(statuses).splitlines()[2].split()[:2] == [jobs[0].id, "<img"]
    assert "\\x1b[2J" in repr(group.runs())
    group.cancel()


def test_runs_are_flat_with_a_label_for_every_column_and_show_only_their_start():
    run = {"job_id": "j", "name": "n", "state": "FAILED", "settings": {"name": "\udce9"}, "results": {}}
    columns = {"settings": ["name"], "metrics": ["loss"], "results": ["loss"]}
    runs = runs_of({"columns": columns, "runs": [{**run, "metrics": {"loss": None}}] * 60})
    assert list(runs[0]) == ["job_id", "name", "state", "setting.name", "loss", "result.loss"]
    assert math.isnan(runs[0]["loss"]) and runs[0]["result.loss"] is None
    assert cells(runs)[6:] == ["j", "n", "FAILED", "\\udce9", "nan", ""] * 50
    assert repr(runs).endswith("The first 50 of 60 jobs.")


def raised(exception, rank=""):
    return f'\n{rank}Traceback (most recent call last):\n{rank}  File "a.py", line 5\n{rank}    f()\n{rank}{exception}'


@pytest.mark.parametrize(
    ("stderr", "cause"),
    [
        (raised("KeyError: 1") + raised("train.Diverged: at 5") + "\n 33%|###| 3/9 [00:00]", "train.Diverged: at 5"),
        (raised("ValueError: x") + "\nException ignored in: <f>" + raised("TypeError: y"), "ValueError: x"),
        (
            raised("ValueError: x", "[rank1]: ")
            + raised("RuntimeError: Connection closed by peer", "[rank0]: ")
            + raised("torch.errors.ChildFailedError: \n====="),
            "ValueError: x",
        ),
        ("\nloading", "the script exited with code 1"),
    ],
)
def test_a_failed_job_shows_its_own_exception(stderr, cause):
    assert cause_of(f"the script exited with code 1:{stderr}") == cause
