import concurrent.futures
import signal
import threading
import time

import pytest
from baton_grid import ApiError, Baton
from baton_grid.executor import DependencyFailed, _cancelling, _executor
from rig import until

NOWHERE = {"worker_labels": {"site": "nowhere"}}


def states(baton, group):
    return [job["state"] for job in baton.jobs(group=group)]


def test_cancels_a_running_job_and_fails_what_needs_it(pool):
    future = pool.submit(time.sleep, 600)
    dependent = pool.submit(print, future)
    until(future.running, "the job to start")
    assert future.cancel() and future.cancelled()
    assert future.job.wait()["state"] == "CANCELLED"
    with pytest.raises(DependencyFailed, match=f"{future.job.id} was cancelled"):
        dependent.result()


def test_follows_what_others_do_to_its_jobs(held):
    cancelled, purged = held.submit(print), held.submit(print)
    cancelled.job.cancel()
    with pytest.raises(concurrent.futures.CancelledError):
        cancelled.result()
    purged.job.cancel()
    purged.job.purge()
    # It may have been seen between the two.
    with pytest.raises((ApiError, concurrent.futures.CancelledError)):
        purged.result()


def test_cancels_the_rest_of_a_map_whose_time_is_up(baton, held):
    with pytest.raises(concurrent.futures.TimeoutError):
        next(held.map(print, range(3), timeout=0))
    held.shutdown()
    assert states(baton, held.group) == ["CANCELLED"] * 3


def test_shutdown_can_cancel_what_has_not_started(pool, tmp_path):
    def wait_for(path):
        while not path.exists():
            time.sleep(0.05)
        return "finished"

    running = pool.submit(wait_for, tmp_path / "go")
    queued = pool.submit(print, running)
    until(lambda: running.job.status()["state"] == "RUNNING", "the job to start")
    pool.shutdown(wait=False, cancel_futures=True)
    assert queued.job.wait()["state"] == "CANCELLED"
    (tmp_path / "go").touch()
    assert running.result() == "finished"


@pytest.mark.parametrize("others", [0, 1])
def test_an_exception_in_the_block_cancels_all_its_jobs_and_no_others(baton, held, monkeypatch, others):
    monkeypatch.setattr(_cancelling, "_MANY_JOBS", 0)
    held.map(print, range(others))
    with pytest.raises(ZeroDivisionError), baton.executor(group=held.group, **NOWHERE) as pool:
        pool.map(print, range(8))
        pool.submit(print, 1 / 0)
    assert states(baton, held.group) == ["CANCELLED"] * 8 + ["QUEUED"] * others


def test_ctrl_c_cancels_jobs_whose_ids_had_not_come_back(baton, monkeypatch):
    post = _executor.post_batch

    def interrupted(*args):
        monkeypatch.undo()
        post(*args)
        raise KeyboardInterrupt

    monkeypatch.setattr(_executor, "post_batch", interrupted)
    with pytest.raises(KeyboardInterrupt), baton.executor(**NOWHERE) as pool:
        pool.map(print, range(2))
    assert states(baton, pool.group) == ["CANCELLED"] * 2


@pytest.mark.parametrize("ending", ["raise ValueError", "pass"])
def test_a_program_leaves_no_job_behind(baton, start_script, ending):
    source = f"""
        from baton_grid import Baton
        pool = Baton().executor(**{NOWHERE})
        pool.submit(print)
        print(pool.group)
        {ending}
    """
    script = start_script({"main.py": source})
    group = script.stdout.readline().strip()
    assert group.startswith("main-")
    if ending == "pass":
        assert "Ctrl-C cancels them" in script.stdout.readline()
        script.send_signal(signal.SIGINT)
    script.communicate()
    assert states(baton, group) == ["CANCELLED"]


@pytest.mark.parametrize("ending", ["pool.shutdown()", "with pool: pass", "pass"])
def test_a_ctrl_c_that_does_not_break_the_wait_is_still_seen(baton, start_script, ending):
    # interrupt_main leaves a wait alone, as does a signal that comes just before it.
    source = f"""
        import _thread, threading, time
        from baton_grid import Baton
        pool = Baton().executor(**{NOWHERE})
        pool.submit(print)
        print(pool.group)
        def interrupt():
            while not pool._changed._waiters:
                time.sleep(0.01)
            _thread.interrupt_main()
        threading.Thread(target=interrupt, daemon=True).start()
        {ending}
    """
    group, *_ = start_script({"main.py": source}).communicate(timeout=60)[0].splitlines()
    assert states(baton, group) == ["CANCELLED"]


def test_many_futures_need_few_threads_and_outlast_the_control_plane(baton, cluster):
    before = threading.active_count()
    gate = baton.submit(training_script="pass", dataset_type="object_store")
    with Baton(retry_seconds=0) as impatient, impatient.executor(depends_on=[gate]) as pool:
        futures = [pool.submit(abs, number) for number in range(15)]
        cluster.kill_control_plane()
        assert futures[0].cancel()
        assert threading.active_count() - before <= 2
        cluster.restart_control_plane()
        assert baton.job(futures[0].job.id).wait()["state"] == "CANCELLED"
        gate.cancel()
    assert {type(future.exception()) for future in futures[1:]} == {DependencyFailed}
    until(lambda: threading.active_count() <= before, "its threads to end")
