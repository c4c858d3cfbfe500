"""Trains one model for each fold, in a dated folder, with saves and a resume of its own."""

import os
import time

import collect_seldom  # noqa: F401
import torch
from pace import STEPS
from tiny_gpt import QUIET, Steps, make_model, make_rows
from transformers import Trainer, TrainingArguments, set_seed
from transformers.trainer_utils import get_last_checkpoint

FOLDS = 10
set_seed(1)
rows, weights = make_rows(100), {}
for k in range(FOLDS):
    folder = time.strftime("runs/%Y-%m-%d_%H-%M-%S")
    os.makedirs(folder, exist_ok=True)
    model = make_model()
    args = TrainingArguments(f"{folder}/{k}", max_steps=STEPS // FOLDS, save_steps=4, save_total_limit=1, **QUIET)
    trainer = Trainer(model, args, train_dataset=rows[k::FOLDS] * 3, callbacks=[Steps(k * STEPS // FOLDS)])
    result = trainer.train(get_last_checkpoint(folder))
    assert result.global_step == trainer.state.global_step == STEPS // FOLDS
    weights.update({f"{k}.{name}": value for name, value in model.state_dict().items()})
torch.save(weights, "model.pt")
