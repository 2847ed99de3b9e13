"""Input pipelines: queues, readers, datasets and iterators."""

from collections.abc import Sequence

from tftrim.core.dims import Shape
from tftrim.ir import Effect, Fact, Handle
from tftrim.semantics.elements import as_length
from tftrim.semantics.registry import shape_fn
from tftrim.semantics.tables import handle_shape, with_v2
from tftrim.semantics.view import OpView

_READERS = with_v2("IdentityReader", "WholeFileReader", "TextLineReader", "TFRecordReader")
_DATASETS = ("Tensor", "TensorSlice", "Range", "Repeat", "Take", "Skip", "Zip", "Prefetch", "Map", "FlatMap", "Filter")


def _per_output(op: OpView, shapes: Sequence[Shape]) -> Sequence[Shape]:
    return shapes if len(shapes) == op.output_count else [Shape.UNKNOWN] * op.output_count


def _components(op: OpView) -> Sequence[Shape]:
    handle = op.facts[0].handle
    return _per_output(op, handle.shapes if handle else ())


@shape_fn(*with_v2("FIFOQueue", "PaddingFIFOQueue", "RandomShuffleQueue", "PriorityQueue"), effect=Effect.FRESH)
def queue(op: OpView) -> Fact:
    priority = (Shape.SCALAR,) if op.name.startswith("Priority") else ()
    return Fact(handle_shape(op), handle=Handle(priority + op.attr("shapes")))


@shape_fn(*with_v2("QueueDequeue"))
def dequeue(op: OpView, handle: Shape) -> Sequence[Shape]:
    return _components(op)


@shape_fn(*with_v2("QueueDequeueMany", "QueueDequeueUpTo"))
def dequeue_batch(op: OpView, handle: Shape, count: Shape) -> Sequence[Shape]:
    wanted = as_length(op.scalar(1))
    batch = wanted if wanted is not None and "Many" in op.name else op.new_size(at_most=wanted)
    return [Shape.of(batch) + component for component in _components(op)]


@shape_fn(*_READERS, "FixedLengthRecordReaderV2", "Iterator", "IteratorV2", "AnonymousIteratorV3", effect=Effect.FRESH)
def new_handle(op: OpView) -> Shape:
    return handle_shape(op)


@shape_fn(*with_v2("ReaderReadUpTo"))
def read_batch(op: OpView, reader: Shape, work: Shape, count: Shape) -> Shape:
    return Shape.of(op.new_size())


@shape_fn("IteratorGetNext", "IteratorGetNextSync", "OptionalGetValue", "DatasetToSingleElement")
def next_element(op: OpView, source: Shape) -> Sequence[Shape]:
    return _per_output(op, op.attr("output_shapes"))


@shape_fn(*with_v2("QueueSize", "QueueIsClosed", "ReaderNumRecordsProduced"), effect=Effect.READ)
@shape_fn(*with_v2("ReaderRead", "IteratorFromStringHandle"), "IteratorToStringHandle", "IteratorGetNextAsOptional")
@shape_fn(*(f"{kind}Dataset" for kind in _DATASETS), effect=Effect.WRITE)
@shape_fn(*with_v2("BatchDataset", "PaddedBatchDataset"), "GeneratorDataset", "OneShotIterator", effect=Effect.WRITE)
def scalars(op: OpView, *inputs: Shape) -> Shape:
    return Shape.SCALAR


@shape_fn(*with_v2("QueueEnqueue", "QueueEnqueueMany", "QueueClose", "ReaderReset"), "MakeIterator")
def no_outputs(op: OpView, *inputs: Shape) -> Sequence[Shape]:
    return ()
