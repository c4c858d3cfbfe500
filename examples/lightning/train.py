"""Lightning: a ModelCheckpoint with a fixed folder, and `ckpt_path="last"`."""

import os

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

STEPS = int(os.environ.get("STEPS", 7500))


class Classifier(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(32, 256), nn.ReLU(), nn.Linear(256, 10))

    def training_step(self, batch: list[torch.Tensor], batch_index: int) -> torch.Tensor:
        inputs, labels = batch
        loss = nn.functional.cross_entropy(self.layers(inputs), labels)
        self.log("loss", loss)
        if (self.global_step + 1) % 50 == 0:
            print(f"step {self.global_step + 1} loss {loss.item():.4f}", flush=True)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=1e-3)


def main() -> None:
    output = os.environ.get("OUTPUT_DIR", "output")
    lightning.seed_everything(0)
    inputs = torch.randn(16000, 32)
    labels = (inputs @ torch.randn(32, 10)).argmax(dim=1)
    model = Classifier()
    batches = DataLoader(TensorDataset(inputs, labels), batch_size=64)
    checkpoint = ModelCheckpoint(
        # Without `dirpath` every run gets a new version folder, and "last" finds nothing in it.
        dirpath=os.path.join(output, "checkpoints"),
        save_last=True,
        # Resumed from its default save at an epoch's end, Lightning 2.6 trains one batch too many.
        every_n_train_steps=len(batches),
    )
    trainer = lightning.Trainer(
        max_steps=STEPS,
        callbacks=[checkpoint],
        logger=CSVLogger(output),
        enable_progress_bar=False,
    )
    # Lightning saves no random state, so shuffling or dropout would make a resumed run differ slightly.
    trainer.fit(model, batches, ckpt_path="last")
    torch.save(model.state_dict(), os.path.join(output, "model.pt"))


if __name__ == "__main__":
    main()
