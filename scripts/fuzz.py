"""Run one fuzz target of tests/fuzz/targets under coverage guidance. Needs `pip install atheris`.

python scripts/fuzz.py TARGET [SECONDS]    fuzz; an input that fails is saved as crash-* in the current folder
python scripts/fuzz.py TARGET FILE         run that input again
"""

import random
import sys
import tempfile
import warnings
from pathlib import Path

import atheris

sys.path[0] = str(Path(__file__).parents[1] / "tests")  # in place of scripts/, where this file would hide tests/fuzz
with atheris.instrument_imports(include=["tftrim"]):
    from support.fuzzing import all_targets
    from tftrim.core.errors import InternalWarning

    TARGETS = all_targets()

LIMITS = ["-timeout=10", "-rss_limit_mb=2048", "-max_len=65536", "-print_final_stats=1"]


def main(name: str = "", seconds_or_file: str = "90") -> None:
    if name not in TARGETS:
        sys.exit(f"{__doc__}\nTargets: {', '.join(TARGETS)}")
    target = TARGETS[name]
    warnings.simplefilter("error", InternalWarning)

    def mutate(data: bytes, max_size: int, seed: int) -> bytes:
        rng = random.Random(seed)
        return target.mutate(data, rng)[:max_size] if rng.random() < 0.5 else atheris.Mutate(data, max_size)

    with tempfile.TemporaryDirectory() as corpus, tempfile.TemporaryDirectory() as scratch:
        for number, data in enumerate(target.seeds()):
            Path(corpus, str(number)).write_bytes(data)
        work = [f"-max_total_time={seconds_or_file}", corpus] if seconds_or_file.isdigit() else [seconds_or_file]
        arguments = [sys.argv[0], *LIMITS, *work]
        atheris.Setup(arguments, lambda data: target.attempt(data, Path(scratch)), custom_mutator=mutate)
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
