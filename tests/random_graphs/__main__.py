"""A long run: `PYTHONPATH=tests python -m random_graphs FIRST_SEED COUNT`. The seed chooses the `Setup` too."""

import gc
import sys
import warnings
from collections import Counter

from random_graphs.judge import Setup, check_seed
from tftrim.core.errors import InternalWarning
from tftrim.transforms.pipeline import BUILT_IN

warnings.simplefilter("error", InternalWarning)
first, count = map(int, sys.argv[1:])
outcomes, fired = Counter(), Counter()
gc.freeze()  # spares each collection a walk over TensorFlow's modules
for seed in range(first, first + count):
    setup = Setup.of(seed, thorough_share=0.2)
    try:
        counts = check_seed(seed, setup)
    except AssertionError as failure:
        outcomes["failed"] += 1
        print(failure, end="\n\n", flush=True)
    else:
        outcomes["never ran" if counts is None else f"passed {'with' if setup.onednn else 'without'} oneDNN"] += 1
        fired.update(counts)
print(
    ", ".join(
        f"{name} {fired[name]}" for name in sorted((step.name for step in BUILT_IN), key=lambda name: -fired[name])
    )
)
print(dict(outcomes))
sys.exit(bool(outcomes["failed"]))
