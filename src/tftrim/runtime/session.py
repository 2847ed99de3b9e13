"""A model that a child process has loaded."""

from __future__ import annotations

import base64
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from tftrim.core import proto
from tftrim.core.tensors import Tensor, decode_tensor, encode_tensor
from tftrim.ir import Signature
from tftrim.ir.lookup import canonical_name
from tftrim.runtime.child import Child, CrashError


class ModelFile(NamedTuple):
    """A SavedModel's folder and the tags of one of its graphs, or a GraphDef's file and None."""

    path: Path
    tags: Sequence[str] | None
    initializers: Sequence[str] = ()
    """The nodes to run first, unless the file names an init op."""


class Query(NamedTuple):
    """One run, in tensor names."""

    feed: Mapping[str, Tensor]
    fetches: Sequence[str]
    targets: Sequence[str] = ()

    @classmethod
    def of(cls, signature: Signature, feed: Mapping[str, Tensor]) -> Query:
        """`feed` goes by the signature's keys, and may have more."""
        tensors = {canonical_name(name): feed[key] for key, name in signature.inputs.items() if key in feed}
        return cls(tensors, list(map(canonical_name, signature.outputs.values())), signature.targets)


class Stopwatch(NamedTuple):
    """A query that was run once, in `first` seconds. `lap` runs it so many times, and gives the seconds of one."""

    first: float
    lap: Callable[[int], float]


class Session:
    """For the length of a `with` block. With its `optimizers` on, TensorFlow runs a model as a server does."""

    def __init__(self, child: Child, model: ModelFile, *, optimizers: bool = True, gpu: bool = False) -> None:
        self._child = child
        child.start()
        self._life = child.life
        file = model._asdict() | {"path": str(model.path.absolute())}
        self._number, seconds = child.ask("load", **file, optimizers=optimizers, gpu=gpu)
        self.load_seconds: float = seconds

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(CrashError):
            self._ask("close")

    def run(self, query: Query) -> list[Tensor]:
        replies = self._ask("run", **_arguments(query))
        return [decode_tensor(proto.TensorProto.FromString(base64.b64decode(text))) for text in replies]

    def time(self, query: Query) -> Stopwatch:
        call, seconds = self._ask("prepare", **_arguments(query))
        return Stopwatch(seconds, lambda times: float(self._ask("repeat", call=call, times=times)))

    def trace(self, query: Query, runs: int, *, with_nodes: bool = False) -> tuple[list[str], list[list[Any]]]:
        definitions, events = self._ask("trace", nodes=with_nodes, runs=runs, **_arguments(query))
        return definitions, events

    def _ask(self, method: str, **arguments: Any) -> Any:
        if self._child.life != self._life:
            raise CrashError("the TensorFlow process has ended")
        return self._child.ask(method, session=self._number, **arguments)


def _arguments(query: Query) -> dict[str, Any]:
    return query._asdict() | {"feed": {name: _encoded(tensor) for name, tensor in query.feed.items()}}


def _encoded(tensor: Tensor) -> str:
    message = proto.TensorProto()
    encode_tensor(tensor, message)
    return base64.b64encode(message.SerializeToString()).decode()
