"""A model and data for the scripts with their own loop. A step learns the same, however many ranks share it."""

import torch
import torch.distributed as dist

SAVE_EVERY = 15


def make_model() -> torch.nn.Module:
    torch.manual_seed(1)
    return torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.Tanh(), torch.nn.Linear(32, 2)).double()


def make_optimizer(model: torch.nn.Module) -> torch.optim.Optimizer:
    return torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)


def learn(model: torch.nn.Module, optimizer: torch.optim.Optimizer, step: int) -> None:
    batch = torch.randn(12, 8, dtype=torch.float64, generator=torch.Generator().manual_seed(step))
    own = batch[dist.get_rank() :: dist.get_world_size()]
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(model(own), own[:, :2].sin()).backward()
    optimizer.step()
