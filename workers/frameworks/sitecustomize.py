"""Starts auto_resume in an interpreter that has this folder on PYTHONPATH."""

import os
import sys

import baton_auto_resume


def run_hidden_sitecustomize() -> None:
    """Python runs only the first module of this name, and the user or the system may have one too."""
    here = os.path.dirname(__file__)
    sys.path[:] = [path for path in sys.path if path != here]
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        sys.modules["sitecustomize"] = this
        if error.name != "sitecustomize":
            raise


baton_auto_resume.start()
run_hidden_sitecustomize()
