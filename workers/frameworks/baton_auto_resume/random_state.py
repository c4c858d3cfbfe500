"""The state of the random generators that a PyTorch training draws from."""

from __future__ import annotations

import random
import sys
from collections.abc import Sequence
from typing import Any


def capture(generators: Sequence[Any]) -> dict[str, Any]:
    """`generators` are those of `torch.Generator` that count besides the global ones."""
    torch, numpy = sys.modules["torch"], sys.modules.get("numpy")
    return {
        "python": random.getstate(),
        "numpy": numpy and numpy.random.get_state(),
        "torch": torch.get_rng_state(),
        # Only this rank's GPU: touching the others would take memory on each.
        "cuda": torch.cuda.get_rng_state() if torch.cuda.is_initialized() else None,
        "generators": [generator.get_state() for generator in generators],
    }


def restore(state: dict[str, Any], generators: Sequence[Any]) -> None:
    torch, numpy = sys.modules["torch"], sys.modules.get("numpy")
    random.setstate(state["python"])
    if numpy and state["numpy"]:
        numpy.random.set_state(state["numpy"])
    torch.set_rng_state(state["torch"])
    if state["cuda"] is not None and torch.cuda.is_initialized():
        torch.cuda.set_rng_state(state["cuda"])
    for generator, saved in zip(generators, state["generators"]):
        generator.set_state(saved)
