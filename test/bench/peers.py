"""Runs empty jobs on one peer. For each count of jobs that it reads from stdin, it prints the milliseconds that they took.

Run a scheduler in a network namespace with only loopback.
"""

from __future__ import annotations

import json
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

PEER, PYTHON, FOLDER = sys.argv[1], sys.argv[2], Path(sys.argv[3])
Submit = Callable[[list[str]], None]

NOMAD_CONFIG = """
disable_update_check = true
bind_addr = "127.0.0.1"
consul {
  auto_advertise = false
  server_auto_join = false
  client_auto_join = false
}
client {
  cpu_total_compute = 2000
  options = { "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault" }
}
"""


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 240
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.005)


@contextmanager
def direct() -> Iterator[Submit]:
    with ThreadPoolExecutor(2) as slots:

        def submit(argv: list[str]) -> None:
            slots.submit(subprocess.run, argv, check=True)

        yield submit


@contextmanager
def hyperqueue() -> Iterator[Submit]:
    from hyperqueue import Job, LocalCluster
    from hyperqueue.cluster import WorkerConfig

    with LocalCluster(worker_config=WorkerConfig(cores=2)) as cluster:
        client = cluster.client()

        def submit(argv: list[str]) -> None:
            job = Job()
            job.program(argv, stdout=None, stderr=None)
            client.submit(job)

        yield submit


@contextmanager
def nomad() -> Iterator[Submit]:
    def call(path: str, body: object = None) -> object:
        data = json.dumps(body).encode() if body else None
        return json.load(urllib.request.urlopen(f"http://127.0.0.1:4646/v1/{path}", data))

    def has_a_node() -> bool:
        try:
            return any(node["Status"] == "ready" for node in call("nodes"))
        except OSError:
            return False

    def submit(argv: list[str]) -> None:
        config = {"command": argv[0], "args": argv[1:]}
        # Two of these fill the node.
        task = {"Name": "t", "Driver": "raw_exec", "Config": config, "Resources": {"CPU": 900, "MemoryMB": 64}}
        job = {"ID": f"j{time.time_ns()}", "Type": "batch", "TaskGroups": [{"Name": "g", "Tasks": [task]}]}
        call("jobs", {"Job": job})

    (FOLDER / "nomad.hcl").write_text(NOMAD_CONFIG)
    agent = subprocess.Popen(["nomad", "agent", "-dev", f"-config={FOLDER}/nomad.hcl"], stdout=subprocess.DEVNULL)
    try:
        wait_for(has_a_node)
        yield submit
    finally:
        agent.terminate()
        agent.wait()


def run(submit: Submit, jobs: int) -> float:
    """Seconds from the first submission until the last script's first line."""
    stamps = FOLDER / f"stamps{time.time_ns()}"
    stamps.touch()
    started = time.time()
    for _ in range(jobs):
        submit([PYTHON, "-c", f"import time; now = time.time(); open({str(stamps)!r}, 'a').write(f'{{now}} ')"])
    wait_for(lambda: len(stamps.read_text().split()) == jobs)
    time.sleep(1 if PEER == "nomad" else 0.15)
    return max(map(float, stamps.read_text().split())) - started


with {"direct": direct, "hyperqueue": hyperqueue, "nomad": nomad}[PEER]() as submit_to_peer:
    for count in sys.stdin:
        print("took", 1000 * run(submit_to_peer, int(count)), flush=True)
