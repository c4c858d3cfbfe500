"""The smallest resumable job: counts to STEPS, and carries on from its last save. It needs no packages."""

import json
import os
import time
from pathlib import Path

STEPS: int = json.loads(os.environ.get("TRAINING_CONFIG", "{}")).get("steps", 5)
OUTPUT = Path(os.environ.get("OUTPUT_DIR", "output"))
STATE = OUTPUT / "step.txt"

OUTPUT.mkdir(exist_ok=True)
done: int = int(STATE.read_text()) if STATE.exists() else 0
for step in range(done + 1, STEPS + 1):
    time.sleep(0.5)
    print(f"step={step} loss={1 / step:.3f}")
    STATE.write_text(str(step))
(OUTPUT / "result.json").write_text(json.dumps({"steps": STEPS}))
