import pytest
from baton_grid import JobError

ECHO = """
import json, os
json.dump(os.environ["TRAINING_CONFIG"], open(os.path.join(os.environ["OUTPUT_DIR"], "result.json"), "w"))
"""


def test_a_job_gives_its_result_or_its_error(baton, cluster, tmp_path):
    (tmp_path / "main.py").write_text(ECHO)
    job = baton.submit(project=tmp_path, command=["python", "main.py"], training_config_json={"lr": 1.0})
    assert job.result() == '{"lr": 1.0}'
    cluster.restart_control_plane()
    guest = cluster.start_worker("--label", "a=b", guest=True)
    job = baton.submit(training_script="1 / 0", allow_guests=True, worker_labels={"a": "b"})
    with pytest.raises(JobError, match="ZeroDivisionError"):
        job.result()
    assert job.status()["worker_id"] == guest
    with baton.driver() as driver:
        assert driver.submit(command=["true"]).result() is None
