import asyncio
import concurrent.futures
import functools
import json
import os
import pickle
import sys
import threading
from pathlib import Path

import pytest
from rig import unique

SCRIPT = """
    import dataclasses, functools, pickle
    from baton_grid import Baton
    import private
    from launch import one
    from models.net import Net

    SCALE = 2

    @dataclasses.dataclass
    class Config:
        lr: float

        def scaled(self):
            return self.lr * SCALE

    @functools.cache
    def factorial(number):
        return number * factorial(number - 1) if number else 1

    def train(config, net):
        import importlib.util, late, multiprocessing
        from concurrent.futures import ProcessPoolExecutor
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as processes:
            assert processes.submit(factorial, 4).result() == 24
        visible = [name for name in ("private", "launch", "baton_grid") if importlib.util.find_spec(name)]
        return pickle.loads(pickle.dumps(Config(config.scaled() * net.width() + late.BIAS * one()))), visible

    with Baton().executor(worker_labels={"python": "bare"}) as pool:
        config, visible = pool.submit(train, Config(0.5), Net()).result()
    SCALE = 10
    print(config == Config(103), config.scaled(), visible)
"""


def test_runs_a_script_and_its_modules_on_a_python_with_no_packages(cluster, start_script):
    cluster.start_worker("--label", "python=bare", env={"BATON_PYTHON": sys._base_executable})
    script = start_script(
        {
            "main.py": SCRIPT,
            "private.py": "PASSWORD = 'stays here'",
            "launch.py": "from baton_grid import Baton\ndef one(): return 1",
            "late.py": "BIAS = 100",
            "models/net.py": "class Net:\n def width(self):\n  from . import sizes\n  return sizes.WIDTH",
            "models/sizes.py": "WIDTH = 3",
        }
    )
    assert script.communicate()[0] == "True 1030.0 []\n"


def test_maps_in_order_and_shows_settings_metrics_and_results(baton, pool):
    def train(lr, *, hf_token, layers=2):
        for step in range(3):
            print(f"step={step} loss={lr / (step + 1)}")
        return {"score": lr * layers, "weights": b"\0"}

    results = pool.map(functools.partial(train, hf_token="hidden"), [0.75, 1.5])
    assert list(results) == [{"score": 1.5, "weights": b"\0"}, {"score": 3.0, "weights": b"\0"}]

    jobs = sorted(baton.jobs(group=pool.group), key=lambda job: job["name"])
    assert [job["name"] for job in jobs] == ["train lr=0.75", "train lr=1.5"]
    get = functools.partial(baton._connection.call, "GET")
    assert get(f"/jobs/{jobs[0]['job_id']}/metrics")["metrics"]["loss"][-1] == [2, 0.25]
    assert json.loads(get(f"/jobs/{jobs[0]['job_id']}/request")["spec"]["training_config"]) == {"lr": 0.75, "layers": 2}
    runs = get(f"/groups/{pool.group}/runs")["runs"]
    assert {run["settings"]["lr"]: run["results"] for run in runs} == {0.75: {"score": 1.5}, 1.5: {"score": 3}}


def test_takes_the_chunks_and_initializer_of_a_process_pool(baton):
    with baton.executor(initializer=lambda unit: os.environ.update(UNIT=unit), initargs=["m"]) as pool:
        lengths = pool.map(lambda a, b: f"{a + b}{os.environ['UNIT']}", range(3), range(10, 99), chunksize=2)
    assert list(lengths) == ["10m", "12m", "14m"]
    assert len(baton.jobs(group=pool.group)) == 2
    with pytest.raises(RuntimeError, match="after shutdown"):
        pool.submit(print)


def test_gives_futures_that_the_standard_library_accepts(pool, held):
    future, never = pool.submit(pow, 2, 80), held.submit(print)
    called = []
    future.add_done_callback(called.append)

    async def awaited():
        return await asyncio.wrap_future(future)

    assert isinstance(pool, concurrent.futures.Executor)
    assert asyncio.run(awaited()) == 2**80
    assert concurrent.futures.wait([future, never], return_when="FIRST_COMPLETED") == ({future}, {never})
    assert called == [future] and not future.cancel() and not never.running()
    assert never.cancel()
    assert set(concurrent.futures.as_completed([future, never])) == {future, never}


def test_carries_large_values_beside_a_project_and_a_dataset(baton, tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/notes.txt").write_text("notes")
    (tmp_path / "rows.csv").write_text("rows")
    dataset = {"dataset_type": "object_store", "dataset_ref": baton.upload_input(tmp_path / "rows.csv")}
    data = os.urandom(3 * 2**20)

    def read(data, number):
        return data[::-1], number, Path("notes.txt").read_text(), Path(os.environ["DATASET_PATH"]).read_text()

    with baton.executor(project=tmp_path / "project", output_dir=".", **dataset) as pool:
        futures = [pool.submit(read, data, number) for number in (1, 2)]
    assert [future.result() for future in futures] == [(data[::-1], number, "notes", "rows") for number in (1, 2)]
    specs = [baton._connection.call("GET", f"/jobs/{future.job.id}/request")["spec"] for future in futures]
    assert specs[0]["code"] == specs[1]["code"]
    assert [file["path"] for file in futures[0].job.files()] == ["baton-result.pickle", "notes.txt", "result.json"]


def test_leaves_the_users_own_fields_alone(baton, tmp_path):
    (tmp_path / "notes.txt").write_text("notes")
    fields = {"name": "mine", "group": unique("mine"), "training_config_json": {"seed": 1}}

    def read(name):
        Path(os.environ["OUTPUT_DIR"], "result.json").write_text('"its own"')
        return Path(name).read_text(), os.environ["TRAINING_CONFIG"]

    with baton.executor(code_ref=baton.upload_project(tmp_path), **fields) as pool:
        future = pool.submit(read, "notes.txt")
        with pytest.raises(ValueError, match="Give the folder as project"):
            pool.submit(len, bytes(5 * 2**20))
    assert future.result() == ("notes", '{"seed": 1}')
    assert [(job["name"], job["result"]) for job in baton.jobs(group=fields["group"])] == [("mine", "its own")]


def test_resumes_from_the_output_folder(baton):
    def count():
        import time

        save = Path(os.environ["OUTPUT_DIR"], "checkpoint.pt")
        if save.exists():
            return int(save.read_text()) + 1
        save.write_text("41")
        Path(os.environ["BATON_COMMIT_FILE"]).touch()
        time.sleep(600)

    with baton.executor(test_resume=True) as pool:
        assert pool.submit(count).result() == 42


def test_refuses_what_cannot_be_sent_before_any_job_exists(baton, pool, monkeypatch):
    lock = threading.Lock()
    with pytest.raises(pickle.PicklingError, match="The argument 'guard' cannot be pickled: .*lock"):
        pool.submit(dict, a=1, guard=[lock])
    with pytest.raises(pickle.PicklingError, match="Argument 2 cannot be pickled"):
        pool.map(max, [1, 2], [3, lock])
    with pytest.raises(pickle.PicklingError, match="The function, or a variable that it uses, cannot"):
        pool.submit(lambda: lock)
    with pytest.raises(pickle.PicklingError, match="only a future of Baton's executor"):
        pool.submit(print, concurrent.futures.Future())
    with pytest.raises(TypeError, match="must be a function, not a str"):
        pool.submit("train")
    with pytest.raises(TypeError, match="takes no max_workers"):
        baton.executor(max_workers=4)
    monkeypatch.setenv("BATON_MAX_PROJECT_SIZE", "1MiB")
    with pytest.raises(ValueError, match=r"more than 1.* MiB \(BATON_MAX_PROJECT_SIZE\).*upload_input"):
        pool.submit(len, bytes(2**21))
    assert list(pool.map(print, [])) == []
    assert baton.jobs(group=pool.group) == []
