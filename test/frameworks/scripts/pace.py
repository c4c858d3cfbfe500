"""What the test scripts share. None of them knows how to save or resume for Baton."""

import os
import time

# The test interrupts this many attempts, which must not finish first.
IS_SLOW = 0 < int(os.environ.get("BATON_EPOCH", 0)) <= int(os.environ.get("FAULTS", 0))
STEPS = int(os.environ["STEPS"])


def after_step(step):
    if os.environ.get("LOCAL_RANK", "0") == "0":
        print("step", step, "at", time.time(), flush=True)
    if IS_SLOW:
        time.sleep(0.2)
