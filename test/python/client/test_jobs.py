import math
import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from baton_grid import ApiError, Baton, JobError, JobRequest, WaitTimeout, _types
from rig import unique
from scripts import NEVER_RUNS, script


def test_its_types_have_the_fields_of_the_api(baton):
    schemas = baton._connection.call("GET", "/openapi.json")["components"]["schemas"]

    def fields(schema):
        return set((schemas[schema["$ref"].split("/")[-1]] if "$ref" in schema else schema)["properties"])

    job = schemas["Job"]
    assert set(JobRequest.__annotations__) == fields(schemas["JobRequest"]) | {"project"}
    assert set(_types.JobStatus.__annotations__) == fields(job)
    assert set(_types.Checkpoint.__annotations__) == fields(job["properties"]["checkpoint"]["anyOf"][0])
    assert set(_types.Attempt.__annotations__) == fields(job["properties"]["attempts"]["items"])


def test_a_sweep_gives_results_metrics_and_a_comparison(baton):
    body = """
for step in (1, 2, 3):
    print(f"step={step} loss={config['lr'] / step}")
answer({"loss": config["lr"], "seed": repr(config["seed"]), "decay": repr(config["decay"])})
"""
    group = baton.group(unique("a/sweep ?#"))
    own = {"seed": 2**63 + 1, "decay": 1.0}
    jobs = baton.map([{"lr": 6}, {"lr": 12}], **script(body), group=group.name, training_config_json=own)
    with ThreadPoolExecutor() as threads:
        results = list(threads.map(lambda job: job.result(), jobs))
    assert results == [{"loss": lr, "seed": str(2**63 + 1), "decay": "1.0"} for lr in (6, 12)]
    assert group.wait()["counts"]["COMPLETED"] == 2

    assert jobs[0].metrics() == {"loss": [(1, 6), (2, 3), (3, 2)]}
    assert jobs[1].metrics() == {"loss": [(1, 12), (2, 6), (3, 4)]}
    assert group.metrics("loss") == {job.id: job.metrics()["loss"] for job in jobs}
    assert [(run["job_id"], run["lr"], run["loss"], run["result.loss"]) for run in group.runs()] == [
        (jobs[0].id, 6, 2, 6),
        (jobs[1].id, 12, 4, 12),
    ]
    assert ">result.loss</th>" in group._repr_html_()
    assert ">loss</th>" in jobs._repr_html_()


def test_a_project_runs_on_its_dataset_and_is_sent_only_once(baton, tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/.gitignore").write_text("local.yaml\n")
    (tmp_path / "code/local.yaml").touch()
    (tmp_path / "code/main.sh").write_bytes(
        b'set -u\r\necho "$1" $(cat "$DATASET_PATH/rows.csv")\r\ncat local.yaml\r\n'
    )
    (tmp_path / "blob").write_text(rows := unique("rows"))
    (tmp_path / "data").mkdir()
    (tmp_path / "data/rows.csv").symlink_to(tmp_path / "blob")
    first, second = [], []
    job = baton.submit(
        project=tmp_path / "code",
        command=["sh", "main.sh", 1.0],
        dataset_type="object_store",
        dataset_ref=baton.upload_input(tmp_path / "data"),
        progress=first.append,
    )
    with pytest.raises(JobError, match=f"(?s)Job {job.id} failed.*local.yaml was not sent") as raised:
        job.result()
    assert pickle.loads(pickle.dumps(raised.value)).job["error_code"] == "script_failed"
    assert [line["text"] for line in job.logs() if line["source"] == "stdout"] == [f"1.0 {rows}"]
    baton.upload_project(tmp_path / "code", progress=second.append)
    assert (first[-1].step, first[-1].bytes, second[-1].step) == ("uploading", first[-1].total, "packing")


def test_cancels_retries_and_purges(baton):
    first = baton.submit(**NEVER_RUNS)
    second = baton.submit(**NEVER_RUNS, dataset_ref=first)
    assert second.status()["depends_on"] == [first.id]
    second.cancel()
    first.cancel()
    with pytest.raises(JobError, match="was cancelled"):
        first.result()
    with pytest.raises(ApiError) as raised:
        first.cancel()
    assert raised.value.status == 409
    first.retry()
    assert first.status()["state"] == "QUEUED"
    first.cancel()
    second.purge()
    with pytest.raises(ApiError, match=second.id):
        second.status()


def test_lists_beyond_one_page_and_cancels_a_group(baton, monkeypatch):
    monkeypatch.setattr("baton_grid._listing._PAGE_SIZE", 2)
    name = unique("pages")
    jobs = baton.submit_all([{**NEVER_RUNS, "group": name}] * 5)
    assert [job["job_id"] for job in baton.jobs(group=name)] == [job.id for job in reversed(jobs)]
    assert len(baton.jobs(group=name, limit=3)) == 3
    baton.group(name).cancel()
    assert baton.group(name).wait()["counts"]["CANCELLED"] == 5


def test_a_wait_ends_at_its_timeout_or_at_ctrl_c_and_the_job_goes_on(baton):
    job = baton.submit(**NEVER_RUNS)
    with pytest.raises(WaitTimeout, match="It goes on"):
        job.result(timeout=0)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    for wait in (job.wait, lambda: list(job.logs())):
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)).start()
            wait()
    signal.signal(signal.SIGINT, previous)
    assert job.status()["state"] == "QUEUED"
    job.cancel()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_does_not_share_its_parents_connection(baton):
    def local_port():
        with baton._connection.open("GET", "/health") as response:
            port = response.extensions["network_stream"].get_extra_info("client_addr")[1]
            response.read()
            return port

    parents = local_port()
    if (child := os.fork()) == 0:
        try:
            os._exit(int(local_port() == parents))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_commands_a_worker(baton):
    assert [worker["worker_id"] for worker in baton.workers() if worker["worker_id"] == "w1"] == ["w1"]
    baton.command_worker("w1", "resume")
    with pytest.raises(ApiError) as raised:
        baton.command_worker("nobody", "drain")
    assert (raised.value.code, baton.pools()) == ("worker_not_found", [])


@pytest.mark.parametrize(
    ("fields", "error", "message"),
    [
        ({"gpu": 1}, ApiError, "gpus"),
        ({"training_config_json": {"model": object()}}, TypeError, "training_config_json .* object is not JSON"),
        ({"training_config_json": {"clip": math.inf}}, ValueError, "training_config_json cannot be sent"),
        ({"training_script": Path("train.py")}, TypeError, "not its path"),
        ({"project": "no-such-folder"}, NotADirectoryError, "no-such-folder is not a folder"),
        ({"project": ".", "code_ref": "0" * 64}, ValueError, "not both"),
        ({"idempotency_key": "two\nlines"}, ValueError, "idempotency_key"),
    ],
)
def test_a_bad_request_names_its_fault(baton, fields, error, message):
    with pytest.raises(error, match=message):
        baton.submit(**{"training_script": "pass", **fields})


def test_a_bad_url_or_token_names_its_fault(baton, tmp_path):
    with pytest.raises(ValueError, match="url must be a URL"):
        Baton("localhost:8080")
    with pytest.raises(ValueError, match="token must be printable"):
        Baton(token="two words")
    (tmp_path / "rows").touch()
    with pytest.raises(ApiError) as raised:
        Baton(token="wrong").upload_input(tmp_path / "rows")
    assert raised.value.code == "unauthorized"
