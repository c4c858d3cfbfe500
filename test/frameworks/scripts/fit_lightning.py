"""Takes the package and the devices of a node. With `saves` after those, it saves and resumes by itself."""

import importlib
import os
import sys

import collect_seldom  # noqa: F401
import torch
from pace import STEPS, after_step

pl = importlib.import_module(sys.argv[1])
callbacks = getattr(pl, "pytorch", pl).callbacks
SAVES = "saves" in sys.argv
# From its own saves, Lightning repeats neither dropout nor shuffling.
DROPOUT = 0 if SAVES else 0.2


class Model(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.Dropout(DROPOUT), torch.nn.Linear(32, 1))

    def training_step(self, batch, index):
        if self.training:
            self.log("eighths", self.global_step / 8)
        return torch.nn.functional.mse_loss(self.net(batch[0]), batch[1])

    def validation_step(self, batch, index):
        self.log("val_loss", self.training_step(batch, index), sync_dist=True)

    def on_train_batch_end(self, *args):
        after_step(self.global_step)

    def configure_optimizers(self):
        optimizer = torch.optim.Adam(self.parameters())
        return [optimizer], [torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.95)]


pl.seed_everything(1)
data = torch.utils.data.TensorDataset(torch.randn(104, 8), torch.randn(104, 1))
model = Model()
trainer = pl.Trainer(
    max_steps=STEPS,
    accelerator="cpu",
    devices=int(sys.argv[2]),
    num_nodes=int(os.environ.get("BATON_NODES", 1)),
    log_every_n_steps=10,
    enable_progress_bar=False,
    use_distributed_sampler=not SAVES,
    callbacks=[callbacks.ModelCheckpoint("out", save_last=True, every_n_epochs=3)] if SAVES else [],
)
loaders = torch.utils.data.DataLoader(data, 8, shuffle=not SAVES), torch.utils.data.DataLoader(data, 52)
trainer.fit(model, *loaders, ckpt_path="last" if SAVES else None)
if trainer.is_global_zero:
    torch.save(model.state_dict(), "model.pt")
