"""Requests that several test files submit."""

_PRELUDE = """import json, os, time
config = json.loads(os.environ["TRAINING_CONFIG"])
os.chdir(os.environ["OUTPUT_DIR"])
def answer(value):
    with open("result.json", "w") as file:
        json.dump(value, file)
def wait_for(path):
    while not os.path.exists(path):
        time.sleep(0.02)
"""

NEVER_RUNS = {"training_script": "pass", "worker_labels": {"kind": "none"}}


def script(body):
    """It runs in its output folder, and has `config`, `answer(value)` and `wait_for(path)`."""
    return {"training_script": _PRELUDE + body}
