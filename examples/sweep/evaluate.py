"""Picks the best of the jobs that it depends on, and scores that one's model on new points."""

import json
import os
from pathlib import Path


def main() -> None:
    inputs = Path(os.environ["INPUTS_DIR"])
    results = {path.parent: json.loads(path.read_text()) for path in inputs.glob("*/result.json")}
    best = min(results, key=lambda folder: results[folder]["loss"])
    model = json.loads((best / "model.json").read_text())

    xs = [x / 10 for x in range(-20, 21)]
    test_loss = sum((model["slope"] * x + model["offset"] - (3 * x + 1)) ** 2 for x in xs) / len(xs)
    result = {"lr": results[best]["lr"], "test_loss": test_loss}
    print(f"best lr={result['lr']} test_loss={test_loss:.4g}")
    (Path(os.environ["OUTPUT_DIR"]) / "result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main()
