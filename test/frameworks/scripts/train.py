"""Plain DDP, in which rank 0 saves. The rank that FAILING_RANK names raises an error."""

import os
from pathlib import Path

import collect_seldom  # noqa: F401
import torch
import torch.distributed as dist
from pace import STEPS, after_step
from regression import SAVE_EVERY, learn, make_model, make_optimizer

dist.init_process_group("gloo")
output = Path(os.environ.get("OUTPUT_DIR", "."))
model = torch.nn.parallel.DistributedDataParallel(make_model())
optimizer = make_optimizer(model)
done = 0
if (output / "last.pt").exists():
    saved = torch.load(output / "last.pt")
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    done = saved["step"]

for step in range(done + 1, STEPS + 1):
    if step == 3 and os.environ.get("FAILING_RANK") == str(dist.get_rank()):
        raise ValueError("this batch is bad")
    learn(model, optimizer, step)
    if step % SAVE_EVERY == 0 and dist.get_rank() == 0:
        torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}, output / "last.pt")
    after_step(step)
if dist.get_rank() == 0:
    torch.save(model.module.state_dict(), output / "model.pt")
dist.destroy_process_group()
