import torch
from pace import STEPS
from tiny_gpt import QUIET, Steps, make_model, make_rows
from transformers import Trainer, TrainingArguments, set_seed

set_seed(1)
model = make_model()
args = TrainingArguments(
    "out", max_steps=STEPS, per_device_train_batch_size=4, gradient_accumulation_steps=2, save_strategy="no", **QUIET
)
trainer = Trainer(model, args, train_dataset=make_rows(150), callbacks=[Steps()])
trainer.train()
if trainer.is_world_process_zero():
    torch.save(model.state_dict(), "model.pt")
