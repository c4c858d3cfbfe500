"""FSDP with torch.distributed.checkpoint: each rank saves its own shard, and rank 0 removes older saves."""

import os
import shutil
from pathlib import Path

import collect_seldom  # noqa: F401
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from pace import STEPS, after_step
from regression import SAVE_EVERY, learn, make_model, make_optimizer
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.fsdp import fully_shard

dist.init_process_group("gloo")
output = Path(os.environ["OUTPUT_DIR"])
model = fully_shard(make_model(), mesh=dist.init_device_mesh("cpu", (dist.get_world_size(),)))
optimizer = make_optimizer(model)


def current_state() -> dict:
    return dict(zip(("model_state_dict", "optim_state_dict"), get_state_dict(model, optimizer)))


done = 0
if "BATON_LATEST_CHECKPOINT" in os.environ:
    state = current_state()
    dcp.load(state, checkpoint_id=os.environ["BATON_LATEST_CHECKPOINT"])
    set_state_dict(model, optimizer, **state)
    done = int(os.environ["BATON_LATEST_CHECKPOINT"].rpartition("_")[2])

for step in range(done + 1, STEPS + 1):
    learn(model, optimizer, step)
    if step % SAVE_EVERY == 0:
        dcp.save(current_state(), checkpoint_id=output / f"step_{step}")
        if dist.get_rank() == 0:
            shutil.rmtree(output / f"step_{step - 2 * SAVE_EVERY}", ignore_errors=True)
    after_step(step)
weights = {name: shard.full_tensor() for name, shard in model.state_dict().items()}
if dist.get_rank() == 0:
    torch.save(weights, output / "model.pt")
dist.destroy_process_group()
# The model keeps Gloo's threads alive, and one that frees a tensor while Python shuts down aborts the process.
os._exit(0)
