"""A graph under construction, in the language of `support.graphs`, with the shape of each value tracked by hand."""

import random
from typing import NamedTuple

import numpy as np

PATTERNS = []
NUMBERS = (0, 1, -1, 2, 0.5, 3, -2, 4, 6, -0.0)


class Val(NamedTuple):
    """A size is an int, an input's `n` or `m`, or any other string for one that is only equal to itself."""

    name: str
    dtype: str
    dims: tuple
    is_rounded: bool = False
    """Rewrites may move its last bits, so nothing discontinuous may depend on it."""

    def __format__(self, spec):
        return self.name

    @property
    def rank(self):
        return len(self.dims)

    @property
    def is_float(self):
        return self.dtype.startswith("f")


def with_size(dims, axis, size):
    return (*dims[:axis], size, *dims[axis + 1 :])


def without(dims, axis):
    return (*dims[:axis], *dims[axis + 1 :])


def is_filled(size):
    return isinstance(size, int) and size > 0


def pattern(*dtypes, rank=0, weight=1, sharp=False):
    """Register `function(program, x)`, which gives a new Val or None. A `sharp` one is discontinuous in x."""

    def register(function):
        function.fits = lambda x: (not dtypes or x.dtype in dtypes) and x.rank >= rank and not (sharp and x.is_rounded)
        PATTERNS.extend([function] * weight)
        PATTERNS.sort(key=lambda each: each.__name__)  # so that a seed's graph does not depend on the imports
        return function

    return register


class Program:
    def __init__(self, inputs, functions=None, prefix="v"):
        self.values = list(inputs)
        self.lines = []
        self.arrays = {}
        self.functions = [] if functions is None else functions
        self.prefix = prefix
        self.rng = random.Random(0)
        self.is_rounded = False

    def grow(self, seed, x=None, depth=0):
        """Apply one pattern, mostly to the latest value so that patterns meet. Gives its result, if any."""
        self.rng = rng = random.Random(seed)
        x = x or (self.values[-1] if rng.random() < 0.6 else rng.choice(self.values))
        self.is_rounded, self.depth = x.is_rounded, depth
        for _ in range(20):
            candidate = rng.choice(PATTERNS)
            if candidate.fits(x) and (result := candidate(self, x)):
                return result
        return None

    def emit(self, text, like, *, dtype=None, dims=None, rounds=False, shared=True):
        """A value computed by `text`. Later patterns and the caller may use a `shared` one too."""
        self.is_rounded |= rounds
        value = Val(self.name(text), dtype or like.dtype, like.dims if dims is None else tuple(dims), self.is_rounded)
        if shared:
            self.values.append(value)
        return value

    def name(self, text):
        name = f"{self.prefix}{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        return name

    def choice(self, *options):
        return self.rng.choice(options)

    def chance(self, probability=0.5):
        return self.rng.random() < probability

    def axis(self, x):
        """An axis, and a spelling of it that may be negative."""
        axis = self.rng.randrange(x.rank)
        return axis, axis - x.rank * self.chance(0.3)

    def size(self):
        """A name for a size that nothing else is known to equal."""
        return f"{self.prefix}{len(self.lines)}?"

    def const(self, dtype, dims=(), fill=None, among=NUMBERS):
        if fill is None and self.chance(0.4):
            fill = self.rng.choice(among)
        items = [self.rng.choice(among) if fill is None else fill for _ in range(int(np.prod(dims)))]
        numpy_type = {"f32": "float32", "f64": "float64", "i32": "int32", "i64": "int64"}.get(dtype, dtype)
        name = f"{self.prefix}c{len(self.arrays)}"
        self.arrays[name] = np.array(items).astype(numpy_type).reshape(dims)
        return f"Const({name})"

    def broadcastable(self, x, **options):
        """A constant that broadcasts against x without changing its shape."""
        tail = x.dims[x.rank - self.rng.randint(0, x.rank) :] if self.chance() else ()
        return self.const(x.dtype, [d if isinstance(d, int) and self.chance(0.7) else 1 for d in tail], **options)

    def peer(self, x):
        """A value of the same type and shape, perhaps x itself."""
        peer = self.rng.choice([v for v in self.values if (v.dtype, v.dims) == (x.dtype, x.dims)] or [x])
        self.is_rounded |= peer.is_rounded
        return peer

    def operand(self, x):
        return self.peer(x) if self.chance() else self.broadcastable(x)

    def dim(self, x, axis):
        """The text that gives a size of x, as exporters write it."""
        if isinstance(x.dims[axis], int) and self.chance():
            return f"i32({x.dims[axis]})"
        if self.chance(0.2):
            return f"GatherV2(Shape({x}), {axis}, 0)"
        return f"StridedSlice(Shape({x}), [{axis}], [{axis + 1}], [1], shrink_axis_mask=1)"
