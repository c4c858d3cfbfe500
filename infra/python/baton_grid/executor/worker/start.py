"""The job's entry point. It must run on any Python, to be able to say that this is the wrong one."""

from __future__ import annotations

import json
import os
import sys


def this_python() -> str:
    """Compiled functions can be moved only between interpreters for which this is equal."""
    kind = "Python" if sys.implementation.name == "cpython" else sys.implementation.name
    return f"{kind} {sys.version_info[0]}.{sys.version_info[1]}"


def start(call_json: str, script: dict[str, object]) -> None:
    """`script` is the globals of the job's script, which each process that multiprocessing spawns runs again."""
    call = json.loads(call_json)
    wanted = call["python"]
    if wanted != this_python():
        sys.exit(
            f"PythonMismatch: the function was sent from {wanted}, but this job has {this_python()} "
            f"({sys.executable}), which cannot run it. Call it from {this_python()}, start the worker with "
            f"BATON_PYTHON set to a {wanted}, or ask for {wanted} in a pyproject.toml or environment.yml that "
            "requirements_file names."
        )
    from .run import define_on_demand, run

    folder = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    if script["__name__"] != "__main__":
        script["__getattr__"] = define_on_demand(folder, call)
        return
    sys.dont_write_bytecode = bool(sys.flags.dont_write_bytecode)
    sys.path[1:1] = [os.path.abspath(path) for path in call["paths"]] + [os.path.join(folder, "modules")]
    run(folder, call)
