"""Where two runs of a launch part, in words and a picture."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import numpy.typing as npt

from plsim.trace.launches import Link, TracedLaunch

_ROWS, _COLUMNS = 16, 64
_CAUSES = (
    "one op gives two results for the same operands",
    "the runs compute it in different ways",
    "an op gets another constant or index",
    "the runs take it from different places",
    "the launch's inputs differ",
    "this op differs, and plsim cannot follow it to its operands",
)


def _shades(flags: npt.NDArray[np.bool_]) -> Iterator[str]:
    rows, columns = flags.shape
    height, width = -(-rows // _ROWS), -(-columns // _COLUMNS)
    yield f"each mark is {height} x {width} elements: # all differ, + some, . none"
    for top in range(0, rows, height):
        boxes = [flags[top : top + height, x : x + width] for x in range(0, columns, width)]
        yield f"{top:6} " + "".join("#" if x.all() else "+" if x.any() else "." for x in boxes)


@dataclasses.dataclass(frozen=True)
class Divergence:
    element: str
    values: Sequence[str]
    cause: str
    sides: Sequence[Link]
    differences: npt.NDArray[np.bool_]
    pictures_the_output: bool

    @classmethod
    def of(cls, first: TracedLaunch, second: TracedLaunch) -> Divergence | None:
        found = first.recording.divergence(second.recording)
        if found is None:
            return None
        element, values, cause, sides, shape, flags, is_output = found
        differences = np.frombuffer(flags, np.bool_).reshape(shape)
        return cls(
            element, values, _CAUSES[cause], list(map(Link.of, sides)), differences, is_output
        )

    def lines(self, names: Sequence[str], quote: Callable[[int, Link], str]) -> Iterator[str]:
        """`quote` gives a side's line of source, since both may have had one path."""
        ours, theirs = self.values
        yield f"{self.element} is {ours} in {names[0]}, and {theirs} in {names[1]}"
        yield f"The first difference on the way to it: {self.cause}"
        for index, (name, side) in enumerate(zip(names, self.sides, strict=True)):
            who = f", {side.who}" if side.who else ""
            where = f"{side.source.start}, step {side.step}{who}" if side.source.file else ""
            yield f"  {name}: {where}".rstrip()
            if code := quote(index, side).strip():
                yield f"      {code}"
            yield f"      {side.what}"
        flags = self.differences
        what = "output" if self.pictures_the_output else "result"
        yield f"{flags.sum()} of the {what}'s elements differ; its shape is {list(flags.shape)}"
        if flags.size > 1:
            yield from _shades(flags.reshape(-1, flags.shape[-1]))
