"""Random numbers. None has a kernel: even a stateless op draws differently on different devices."""

from collections.abc import Sequence

from tftrim.core.dims import Shape
from tftrim.ir import Effect
from tftrim.semantics.registry import shape_fn
from tftrim.semantics.view import OpView

_KEY = Shape.of(1)
_COUNTER = Shape.of(2)
_COUNTER_AND_KEY = Shape.of(3)


@shape_fn("RandomUniform", "RandomUniformInt", "RandomStandardNormal", "TruncatedNormal", effect=Effect.FRESH)
@shape_fn("ParameterizedTruncatedNormal", "NonDeterministicInts", effect=Effect.FRESH)
@shape_fn("StatefulUniform", "StatefulUniformInt", "StatefulUniformFullInt", effect=Effect.WRITE)
@shape_fn("StatefulStandardNormalV2", "StatefulTruncatedNormal", "StatefulRandomBinomial", effect=Effect.WRITE)
@shape_fn("StatelessRandomUniform", "StatelessRandomUniformInt", "StatelessRandomUniformFullInt")
@shape_fn("StatelessRandomUniformV2", "StatelessRandomUniformIntV2", "StatelessRandomUniformFullIntV2")
@shape_fn("StatelessRandomNormal", "StatelessRandomNormalV2", "StatelessParameterizedTruncatedNormal")
@shape_fn("StatelessTruncatedNormal", "StatelessTruncatedNormalV2")
@shape_fn("StatelessRandomBinomial", "StatelessRandomPoisson", "StatelessRandomGammaV2", "StatelessRandomGammaV3")
def draw(op: OpView, *inputs: Shape) -> Shape:
    index = op.ports("shape")[0]
    op.require(inputs[index].rank in (None, 1), f"the shape must be a vector, but has shape {inputs[index]}")
    return op.as_shape(index)


@shape_fn("RandomGamma", "RandomPoissonV2", effect=Effect.FRESH)
def draw_for_each(op: OpView, shape: Shape, parameters: Shape) -> Shape:
    return draw(op, shape) + parameters


@shape_fn("RandomGammaGrad")
def gamma_gradient(op: OpView, alpha: Shape, sample: Shape) -> Shape:
    return alpha.broadcast(sample)


@shape_fn("Multinomial", ranks=(2, 0), effect=Effect.FRESH)
@shape_fn("StatelessMultinomial", ranks=(2, 0))
def multinomial(op: OpView, logits: Shape, *others: Shape) -> Shape:
    return logits[:1] + op.as_shape(1)


@shape_fn("RandomShuffle", effect=Effect.FRESH)
@shape_fn("StatelessShuffle")
def shuffle(op: OpView, value: Shape, *generator: Shape) -> Shape:
    return value


@shape_fn("StatelessRandomGetKeyCounter", "StatelessRandomGetKeyCounterAlg", ranks=(1,))
def key_and_counter(op: OpView, seed: Shape) -> Sequence[Shape]:
    return [_KEY, _COUNTER, Shape.SCALAR][: op.output_count]


@shape_fn("StatelessRandomGetAlg", effect=Effect.FRESH)
def algorithm(op: OpView) -> Shape:
    return Shape.SCALAR


@shape_fn("RngReadAndSkip", "RngSkip", effect=Effect.WRITE)
def skip(op: OpView, *inputs: Shape) -> Shape:
    return _COUNTER_AND_KEY


@shape_fn("UniformCandidateSampler", "LogUniformCandidateSampler", ranks=(2,), effect=Effect.FRESH)
@shape_fn("AllCandidateSampler", "FixedUnigramCandidateSampler", ranks=(2,), effect=Effect.FRESH)
@shape_fn("LearnedUnigramCandidateSampler", "ThreadUnsafeUnigramCandidateSampler", ranks=(2,), effect=Effect.WRITE)
def sample_candidates(op: OpView, true_classes: Shape) -> Sequence[Shape]:
    sampled = Shape.of(op.attr("num_sampled"))
    return [sampled, true_classes.with_dim(1, op.attr("num_true")), sampled]


@shape_fn("ComputeAccidentalHits", ranks=(2, 1))
def accidental_hits(op: OpView, true_classes: Shape, candidates: Shape) -> Shape:
    return Shape.of(op.new_size())
