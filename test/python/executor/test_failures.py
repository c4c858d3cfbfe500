import os
import pickle
import signal
import sys
import threading
import traceback
import types

import pytest
from baton_grid import JobError
from baton_grid.executor import DependencyFailed, RemoteError, UntrustedResult, _collecting, _shipping
from baton_grid.executor.worker import failure


def printed(error):
    return "".join(traceback.format_exception(type(error), error, error.__traceback__))


def alarm_maker(path):
    """Gives a class of exception that makes a folder when it is unpickled by another process than pickled it."""

    def ring(pickler):
        if os.getpid() != pickler:
            os.makedirs(path, exist_ok=True)
        return Alarm()

    class Alarm(Exception):
        def __reduce__(self):
            return ring, (os.getpid(),)

    return Alarm


def test_raises_the_functions_exception_and_fails_those_that_need_it(pool):
    class Diverged(ArithmeticError):
        def __init__(self, step, *, guard):
            super().__init__(f"diverged at {step}")
            self.step, self.guard = step, guard

    def train():
        raise Diverged(7, guard=threading.Lock()) from KeyError("loss")

    first = pool.submit(train)
    last = pool.submit(print, pool.submit(print, first))
    with pytest.raises(Diverged, match="^diverged at 7$") as raised:
        first.result()
    assert raised.value.step == 7
    for text in (first.job.id, "KeyError: 'loss'", "in train\n    raise Diverged(7, guard=threading.Lock())"):
        assert text in str(raised.value.__cause__)
    assert "baton_call" not in printed(raised.value)
    job = first.job.status()
    assert job["state"] == "FAILED" and "Diverged: diverged at 7" in job["error"]

    for dependent in (last, pool.submit(print, first)):
        with pytest.raises(DependencyFailed, match=f"{first.job.id} failed: Diverged: diverged at 7") as inherited:
            dependent.result()
        assert inherited.value.__cause__ is raised.value


class Reworded(Exception):
    def __init__(self, step):
        super().__init__(f"at {step}")


class Refused(OSError):
    def __init__(self, host):
        super().__init__(111, f"no {host}")


@pytest.mark.parametrize(
    "error",
    [
        Reworded(3),
        Refused("head"),
        FileNotFoundError(2, "No such file", "x.pt"),
        UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad"),
        ValueError("holds", threading.Lock()),
        KeyboardInterrupt(),
    ],
    ids=lambda error: type(error).__name__,
)
def test_keeps_the_type_and_message_of_awkward_exceptions(error):
    copy = failure.unpack(pickle.loads(pickle.dumps(failure.pack(error))), pickle.loads)
    assert type(copy) is type(error)
    assert str(copy).replace("'", "") == str(error).replace("'", "")


def test_says_why_there_is_no_value(pool, monkeypatch):
    def only_there(name):
        module = sys.modules["only_there"] = types.ModuleType("only_there")
        exec("class Odd(Exception): pass", vars(module))
        module.__file__ = "only_there.py"
        return module.Odd(name)

    def raise_odd():
        raise only_there("very")

    module = types.ModuleType("only_here")
    module.__file__ = "only_here.py"
    monkeypatch.setitem(sys.modules, "only_here", module)
    cases = [
        (pool.submit(lambda: os.kill(os.getpid(), signal.SIGSEGV)), JobError, "SIGSEGV"),
        (pool.submit(sys.exit, 0), JobError, "exited instead of returning"),
        (pool.submit(print, module), ModuleNotFoundError, "'only_here' in the job's Python.*requirements"),
        (pool.submit(lambda: [threading.Lock()]), pickle.PicklingError, "returned a list that cannot be pickled"),
        (pool.submit(only_there, "x"), pickle.UnpicklingError, "cannot be loaded here.*'only_there'"),
        (pool.submit(raise_odd), RemoteError, "raised only_there.Odd: very"),
    ]
    for future, kind, message in cases:
        with pytest.raises(kind, match=message):
            future.result()
    assert "in raise_odd" in printed(cases[-1][0].exception())


def test_names_both_pythons_before_it_unpickles(pool, monkeypatch, tmp_path):
    """test/install/python.test.ts does this with a worker that really has another."""
    monkeypatch.setattr(_shipping, "this_python", lambda: "Python 3.7")
    future = pool.submit(print, alarm_maker(tmp_path / "loaded")())
    with pytest.raises(
        JobError, match=rf"from Python 3\.7, but this job has Python 3\.{sys.version_info[1]} .*BATON_PY"
    ):
        future.result()
    assert not (tmp_path / "loaded").exists()


def test_passes_values_from_job_to_job_without_loading_them_here(baton, pool, tmp_path):
    alarm = alarm_maker(tmp_path / "loaded")
    gate = baton.submit(training_script="pass", dataset_type="object_store")
    with baton.executor(depends_on=[gate], depends_on_mode="ended") as gated:
        first = gated.submit(lambda: (3, alarm()))
        second = pool.submit(lambda items, *, by: items["a"][0][0] * by[0], {"a": [first]}, by=first)
        gate.cancel()
    assert second.result() == 9
    assert second.job.status()["depends_on"] == [first.job.id]
    (tmp_path / "loaded").rmdir()
    assert first.result()[0] == 3 and first.exception() is None
    assert (tmp_path / "loaded").exists()


@pytest.mark.parametrize("signs", [{"guest_data": True}, {"attempts": [{"guest": True}, {"guest": False}]}])
def test_either_sign_of_a_guest_is_enough_to_refuse(held, signs):
    future = held.submit(print)
    _collecting.collect(None, future, {**future.job.status(), "state": "COMPLETED", **signs}, trust_guests=False)
    assert isinstance(future.exception(), UntrustedResult)
    future.job.cancel()


def test_unpickles_nothing_of_a_guests_unless_told_to(baton, cluster, tmp_path):
    cluster.start_worker("--label", "site=friend", "--slots", "3", guest=True)
    on_guest = {"allow_guests": True, "worker_labels": {"site": "friend"}}
    make = alarm_maker(tmp_path / "loaded")

    def fail():
        raise make()

    with baton.executor(**on_guest) as wary:
        returned, raised = wary.submit(make), wary.submit(fail)
        dependent = wary.submit(type, returned)
    for future in (returned, raised, dependent):
        with pytest.raises(UntrustedResult, match="trust_guests=True"):
            future.result()
    assert "Alarm" in str(raised.exception())
    assert f"may have written the result of job {returned.job.id}" in dependent.job.status()["error"]
    assert not (tmp_path / "loaded").exists()

    with baton.executor(trust_guests=True, **on_guest) as trusting:
        assert trusting.submit(lambda value: type(value).__name__, returned).result() == "Alarm"
    assert (tmp_path / "loaded").exists()
