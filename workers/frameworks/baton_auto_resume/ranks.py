"""Keeps the processes of one distributed training in agreement."""

from __future__ import annotations

import sys
from functools import lru_cache
from typing import Any, TypeVar

Value = TypeVar("Value")


@lru_cache(maxsize=1)
def cpu_group(dist: Any, world: Any) -> Any:
    """Agreeing over NCCL would make every step wait for its GPU."""
    return world if dist.get_backend() == "gloo" else dist.new_group(backend="gloo")


class Ranks:
    """Every rank must make the same calls in the same order. A lone process is the only rank."""

    def __init__(self) -> None:
        self.torch: Any = sys.modules.get("torch")
        dist: Any = self.torch and self.torch.distributed
        self.many = bool(dist and dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1)
        self.rank: int = dist.get_rank() if self.many else 0
        self.group = cpu_group(dist, dist.group.WORLD) if self.many else None

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def highest(self, number: int) -> int:
        if not self.many:
            return number
        dist = self.torch.distributed
        tensor = self.torch.tensor([number], device="cpu")
        dist.all_reduce(tensor, op=dist.ReduceOp.MAX, group=self.group)
        return int(tensor)

    def first_ranks(self, value: Value) -> Value:
        values = [value]
        if self.many:
            self.torch.distributed.broadcast_object_list(values, src=0, group=self.group)
        return values[0]
