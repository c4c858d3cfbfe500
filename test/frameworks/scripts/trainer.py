"""With the argument `saves` or `saves-on-each-node`, it saves and resumes by itself.

With `scales`, a step takes the same number of samples on any number of processes.
"""

import os
import sys

import collect_seldom  # noqa: F401
import torch
from pace import STEPS
from tiny_gpt import QUIET, Steps, make_model, make_rows
from transformers import Trainer, TrainingArguments, set_seed
from transformers.trainer_utils import get_last_checkpoint

SAVES = any(word.startswith("saves") for word in sys.argv[1:])
ACCUMULATION = 2 // int(os.environ["WORLD_SIZE"]) if "scales" in sys.argv else 2

set_seed(1)
model = make_model()
saving = {"save_strategy": "no"}
if SAVES:
    saving = {"save_steps": 15, "save_total_limit": 2, "save_on_each_node": sys.argv[1] == "saves-on-each-node"}
args = TrainingArguments(
    "out", max_steps=STEPS, per_device_train_batch_size=4, gradient_accumulation_steps=ACCUMULATION, **saving, **QUIET
)
trainer = Trainer(model, args, train_dataset=make_rows(150), callbacks=[Steps()])
trainer.train(get_last_checkpoint("out") if SAVES and os.path.isdir("out") else None)
if trainer.is_world_process_zero():
    torch.save(model.state_dict(), "model.pt")
