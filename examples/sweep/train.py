"""Fits a line to noisy points by gradient descent, at the learning rate in TRAINING_CONFIG."""

import json
import os
import random
from pathlib import Path

STEPS = 60


def main() -> None:
    lr = json.loads(os.environ["TRAINING_CONFIG"])["lr"]
    output = Path(os.environ["OUTPUT_DIR"])
    noise = random.Random(0)
    points = [(x / 50, 3 * x / 50 + 1 + noise.gauss(0, 0.1)) for x in range(-50, 51)]
    train, validation = points[::2], points[1::2]

    slope = offset = 0.0
    for step in range(1, STEPS + 1):
        errors = [(x, slope * x + offset - y) for x, y in train]
        slope -= lr * 2 * sum(x * error for x, error in errors) / len(errors)
        offset -= lr * 2 * sum(error for _, error in errors) / len(errors)
        loss = sum((slope * x + offset - y) ** 2 for x, y in validation) / len(validation)
        if step % 10 == 0:
            print(f"step={step} loss={loss:.4g}")

    (output / "model.json").write_text(json.dumps({"slope": slope, "offset": offset}))
    (output / "result.json").write_text(json.dumps({"lr": lr, "loss": loss}))


if __name__ == "__main__":
    main()
