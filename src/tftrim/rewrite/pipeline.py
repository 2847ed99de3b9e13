"""An ordered list of steps, as a value."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from types import ModuleType
from typing import Any, Self

from tftrim.core.errors import InputError, nearest
from tftrim.rewrite.step import Math, Step, step_of

Member = ModuleType | Callable[..., Any]
"""A rule or a pass, or a module, which stands for those that it defines, from top to bottom."""


class Pipeline(tuple[Step, ...]):
    """Steps of one stage run in this order."""

    @classmethod
    def of(cls, groups: Mapping[str, Iterable[Member]]) -> Self:
        steps = [step._replace(group=group) for group, members in groups.items() for step in _steps(members)]
        repeated = [name for name, count in Counter(step.name for step in steps).items() if count > 1]
        assert not repeated, f"two steps are named {repeated[0]}"
        return cls(steps)

    def where(self, condition: Callable[[Step], bool]) -> Pipeline:
        return Pipeline(filter(condition, self))

    def select(
        self,
        math: Math = Math.SAFE,
        *,
        skip: Collection[str] = (),
        only: Collection[str] | None = None,
        enable: Collection[str] = (),
    ) -> Pipeline:
        """The steps that run. `skip`, `only` and `enable` hold names of steps or of groups."""
        known = [*(step.name for step in self), *(step.group for step in self)]
        for name in (*skip, *(only or ()), *enable):
            if name not in known:
                hint = nearest(name, known) or "."
                raise InputError(f"there is no rule or group named {name}{hint} See `tftrim rules`.")

        def is_wanted(step: Step) -> bool:
            if step.math > math or step.name in skip or step.group in skip:
                return False
            if step.is_required or step.name in enable or step.group in enable or step.name in (only or ()):
                return True
            return step.by_default and (only is None or step.group in only)

        return self.where(is_wanted)


def _steps(members: Iterable[Member]) -> Iterator[Step]:
    for member in members:
        if isinstance(member, ModuleType):
            defined = (each for each in vars(member).values() if getattr(each, "__module__", None) == member.__name__)
            yield from filter(None, map(step_of, defined))
        else:
            step = step_of(member)
            assert step is not None, f"{member} is neither a rule nor a pass"
            yield step
