"""Import it first. A framework has 3,000 modules, and looking for garbage among them takes a fifth of a training."""

import gc
import os

# The benchmark runs the same scripts on Python as it comes.
if "COLLECT_SELDOM" in os.environ:
    gc.set_threshold(200_000, 50)
