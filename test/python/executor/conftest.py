import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def pool(baton):
    executor = baton.executor()
    yield executor
    executor.__exit__(Exception)


@pytest.fixture
def held(baton):
    """An executor whose jobs fit no worker."""
    executor = baton.executor(worker_labels={"site": "nowhere"})
    yield executor
    executor.__exit__(Exception)


@pytest.fixture
def start_script(baton, tmp_path):
    """Writes files into a folder, and starts its main.py."""
    started = []

    def start(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(text))
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        started.append(subprocess.Popen([sys.executable, "-u", "main.py"], cwd=tmp_path, text=True, **output))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()
