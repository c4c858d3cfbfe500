"""Plain PyTorch: save now and then, and load the save if there is one."""

import os
from pathlib import Path

import torch
from torch import nn

STEPS = int(os.environ.get("STEPS", 12000))
SAVE_EVERY = 400


def main() -> None:
    output = Path(os.environ.get("OUTPUT_DIR", "output"))
    output.mkdir(exist_ok=True)
    torch.manual_seed(0)
    inputs = torch.randn(4096, 32)
    labels = (inputs @ torch.randn(32, 10)).argmax(dim=1)
    model = nn.Sequential(nn.Linear(32, 256), nn.ReLU(), nn.Dropout(0.1), nn.Linear(256, 10))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)

    done = 0
    last = output / "last.pt"
    if last.exists():
        state = torch.load(last)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        torch.set_rng_state(state["rng"])
        done = state["step"]

    for step in range(done + 1, STEPS + 1):
        batch = torch.randint(len(inputs), (256,))
        loss = nn.functional.cross_entropy(model(inputs[batch]), labels[batch])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 50 == 0:
            print(f"step {step} loss {loss.item():.4f}", flush=True)
        if step % SAVE_EVERY == 0:
            state = {
                "model": model.state_dict(),
                "optimizer": optimizer.state_dict(),
                "rng": torch.get_rng_state(),
                "step": step,
            }
            torch.save(state, last)

    torch.save(model.state_dict(), output / "model.pt")


if __name__ == "__main__":
    main()
