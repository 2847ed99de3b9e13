"""Fuzz targets, shared by the quick tests in tests/fuzz and by the coverage-guided scripts/fuzz.py.

A target takes bytes and a scratch folder. It may return, or raise one of tftrim's own errors; all else is a bug.
To add one, define `TARGETS` in a new module of tests/fuzz/targets.
"""

import importlib
import pkgutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tftrim.core.errors import TftrimError

EDGE_BYTES = (0, 1, 2, 0x7F, 0x80, 0xFF)


def mutate_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4])):
        # Structure lies at the ends of a file, and weights in the middle.
        offset = min(int(rng.expovariate(1 / 150)), len(data))
        start = rng.choice([offset, len(data) - offset, rng.randint(0, len(data))])
        source = rng.randint(0, len(data))
        width, replacement = rng.choice(
            [
                (1, bytes([rng.choice(EDGE_BYTES)])),
                (1, rng.randbytes(1)),
                (1, bytes([rng.randrange(32)])),
                (rng.randint(1, 16), b""),
                (0, data[source : source + rng.randint(1, 32)]),
                (0, b"\xff" * rng.randint(1, 9)),
            ]
        )
        data[start : start + width] = replacement
    return bytes(data)


class Target(NamedTuple):
    run: Callable
    """(data, folder)"""
    seeds: Callable
    """Gives a list of valid inputs."""
    mutate: Callable = mutate_bytes
    """(data, rng), for inputs whose structure changes of single bytes seldom get past."""

    def attempt(self, data, folder):
        """Whether the input was accepted."""
        with suppress(TftrimError):
            self.run(data, folder)
            return True
        return False


def all_targets():
    names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parents[1] / "fuzz/targets")])]
    return {
        key: each for name in names for key, each in importlib.import_module(f"fuzz.targets.{name}").TARGETS.items()
    }
