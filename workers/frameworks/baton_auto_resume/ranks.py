"""Keeps the processes of one distributed training in agreement."""

from __future__ import annotations

import sys
from functools import lru_cache
from typing import Any, TypeVar

from .worker import NODE_RANK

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
        self.size: int = dist.get_world_size() if dist and dist.is_available() and dist.is_initialized() else 1
        self.rank: int = dist.get_rank() if self.size > 1 else 0
        self.group = cpu_group(dist, dist.group.WORLD) if self.size > 1 else None
        # The node of each rank. A c10d rendezvous numbers the nodes in an order of its own.
        self.nodes = self.gather(NODE_RANK)

    @property
    def is_first_on_node(self) -> bool:
        return self.rank == self.nodes.index(NODE_RANK)

    @property
    def is_leader(self) -> bool:
        """Only the worker of node 0 asks for saves and hears of them."""
        return NODE_RANK == 0 and self.is_first_on_node

    def highest(self, number: int) -> int:
        if self.size == 1:
            return number
        dist = self.torch.distributed
        tensor = self.torch.tensor([number], device="cpu")
        dist.all_reduce(tensor, op=dist.ReduceOp.MAX, group=self.group)
        return int(tensor)

    def gather(self, value: Value) -> list[Value]:
        """By rank. An absolute path means nothing on another node."""
        values = [value] * self.size
        if self.size > 1:
            self.torch.distributed.all_gather_object(values, value, group=self.group)
        return values
