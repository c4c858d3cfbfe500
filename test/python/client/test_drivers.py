import pytest
from baton_grid import BatonError, JobError
from rig import unique, until
from scripts import NEVER_RUNS, script


def test_leaving_cancels_what_waits_and_a_later_driver_finds_the_same_jobs(baton):
    group, configs = unique("returns"), [{"a": 1, "b": 2}, {"a": 1, "b": 2}]
    with baton.driver(group) as driver:
        before = driver.map(configs, **NEVER_RUNS, secrets={"KEY": "old"})
    assert len(set(before)) == 2
    assert baton.group(group).wait()["counts"]["CANCELLED"] == 2
    with pytest.raises(BatonError, match="has left"):
        driver.submit(**NEVER_RUNS)

    with baton.driver(group) as driver:
        after = driver.map([{"b": 2, "a": 1}, *configs], **NEVER_RUNS, secrets={"KEY": "new"})
        assert after[:2] == before and after[2] not in before
        assert baton.group(group).status()["counts"]["QUEUED"] == 3


def test_takes_its_jobs_back_when_its_lease_has_lapsed(baton, tmp_path):
    with baton.driver() as driver:
        first = driver.submit(**script(f"wait_for({str(tmp_path / 'gate')!r})"))
        second = driver.submit(**script("answer(2)"), depends_on=[first])
        until(lambda: first.status()["state"] == "RUNNING", "the first job to run")
        baton._connection.call("DELETE", f"/groups/{driver.group}/lease")
        baton.job(second.id).wait()
        (tmp_path / "gate").touch()
        assert second.result() == 2


def test_renews_its_lease_in_the_background(baton, monkeypatch):
    # The cluster's leases are too long to wait for.
    monkeypatch.setattr("baton_grid._driver._RENEWALS_PER_LEASE", 2000)
    call_once, renewed = baton._connection.call_once, []
    with baton.driver(discard_results=True) as driver:
        monkeypatch.setattr(baton._connection, "call_once", lambda *args, **kw: renewed.append(call_once(*args, **kw)))
        until(lambda: len(renewed) >= 2, "two renewals")
    assert (renewed[1]["name"], renewed[1]["discard_results"]) == (driver.group, True)


def test_lets_a_cancel_by_a_person_stand(baton):
    with baton.driver() as driver:
        job = driver.submit(**NEVER_RUNS)
        baton.job(job.id).cancel()
        with pytest.raises(JobError, match="cancelled"):
            job.result()
