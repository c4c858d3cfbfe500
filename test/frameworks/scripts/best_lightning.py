"""Ends by loading its best checkpoint, which is that of the first epoch."""

import collect_seldom  # noqa: F401
import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.demos.boring_classes import BoringModel
from pace import STEPS, after_step


class Model(BoringModel):
    def on_train_batch_end(self, *args):
        after_step(self.global_step)


lightning.seed_everything(1)
model = Model()
first = ModelCheckpoint(monitor="epoch", mode="min")
trainer = lightning.Trainer(max_steps=STEPS, limit_train_batches=2, enable_progress_bar=False, callbacks=[first])
trainer.fit(model)
trainer.validate(model, ckpt_path="best")
torch.save(model.state_dict(), "model.pt")
