"""Names the refs and elements that a command is about, and shows their values."""

from __future__ import annotations

import dataclasses
import enum
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from plsim import _core
from plsim.debug.session import Session
from plsim.debug.stops import CommandError, compiled, evaluated, variables_at

FORMATS = ("", "x", "u")
_EDGE = 3  # elements shown at each end of a long dimension
_SHOWN_IN_FULL = 256


class Role(enum.IntEnum):
    PLAIN = 0
    BLOCK = 1
    OTHER_BLOCK = 2
    ARRAY = 3


class Ref(NamedTuple):
    buffer: int
    name: str
    type: str
    space: str
    shape: Sequence[int]
    holds_data: bool
    exists: bool
    role: int


@dataclasses.dataclass(frozen=True)
class Selection:
    """An index for each dimension of `shape`: a number drops the dimension, a range keeps it."""

    shape: Sequence[int]
    indices: tuple[int | range, ...]

    @property
    def ranges(self) -> list[range]:
        return [range(i, i + 1) if isinstance(i, int) else i for i in self.indices]

    def cells(self, picks: Sequence[Sequence[int]] | None = None) -> np.ndarray:
        """The row-major positions of the elements."""
        cells = np.zeros((), np.int64)
        for size, index, pick in zip(self.shape, self.indices, picks or self.ranges, strict=True):
            column = index if isinstance(index, int) else np.array(pick, np.int64)
            cells = np.add.outer(cells * size, column)
        return np.asarray(cells)

    def only_cell(self) -> int:
        if any(len(each) != 1 for each in self.ranges):
            raise CommandError(f"give one element, as in NAME[{', '.join('0' * len(self.shape))}]")
        return int(self.cells().item())


def refs(session: Session) -> list[Ref]:
    return [Ref(*fields) for fields in session.cursor.refs(session.thread)]


def split(text: str) -> tuple[str, str]:
    """`x[0, :]` gives `x` and `0, :`."""
    match = re.fullmatch(r"([^\[\]]+?)\s*(?:\[(.+)\])?", text.strip())
    if not match:
        raise CommandError("expected the name of a ref, and perhaps an index: x_ref[0, :4]")
    return match[1], match[2] or "..."


def unknown_name(session: Session, name: str) -> CommandError:
    names = ", ".join(dict.fromkeys(ref.name for ref in refs(session)))
    return CommandError(
        f"there is no ref `{name}`; this thread has {names}. "
        "`locals` lists the variables, and `values` shows what a line computes"
    )


def numbered(values: Sequence[_core.Snapshot], number: str) -> _core.Snapshot:
    if not (number.isdecimal() and 0 < int(number) <= len(values)):
        raise CommandError(f"there is no ${number}; `values` numbers what it shows")
    return values[int(number) - 1]


def array_of(snapshot: _core.Snapshot) -> Any:
    """Undefined elements are masked. Types that NumPy lacks become float32 or int8."""
    from plsim._jax.ir_text import dtype_named

    dtype = dtype_named("i64" if snapshot.element == "index" else snapshot.element)
    array = np.frombuffer(snapshot.data(), dtype).reshape(snapshot.shape)
    if dtype.type.__module__ != "numpy":
        array = array.astype(np.int8 if snapshot.element.startswith("i") else np.float32)
    undefined = np.frombuffer(snapshot.origins(), np.uint8).reshape(snapshot.shape) != 0
    return np.ma.array(array, mask=undefined) if undefined.any() else array


def oddities(array: Any, *, with_zeros: bool = False) -> list[str]:
    """Such as "3 NaN, the first at [5, 0]"."""
    values, undefined = np.ma.getdata(array), np.ma.getmaskarray(array)
    sorts = {"NaN": np.isnan(values) & ~undefined, "infinite": np.isinf(values) & ~undefined}
    if with_zeros:
        sorts |= {"undefined": undefined, "zero": (values == 0) & ~undefined}
    return [
        f"{flags.sum()} {sort}, the first at {np.argwhere(flags)[0].tolist()}"
        for sort, flags in sorts.items()
        if flags.any()
    ]


def ref_named(session: Session, text: str, *, whole_array: bool = False) -> tuple[Ref, Selection]:
    hidden = (Role.OTHER_BLOCK, Role.BLOCK if whole_array else Role.ARRAY)
    known = refs(session)
    # A parameter such as *refs has names with an index in them.
    whole = [ref.name for ref in known if text.strip().startswith(ref.name) and "[" in ref.name]
    name, index = split(text.replace(whole[0], "_", 1) if whole else text)
    name = whole[0] if whole else name
    named = [
        x for x in known if f"#{x.buffer}" == name or (x.name == name and x.role not in hidden)
    ]
    if not named:
        raise unknown_name(session, name)
    # Scopes that follow each other may use one name; the newest is the one that is open.
    ref = [named[0], *(each for each in named if each.exists)][-1]
    return ref, selection(session, ref.shape, index)


def selection(session: Session, shape: Sequence[int], text: str) -> Selection:
    if re.search(r"\]\s*\[", text):
        raise CommandError("give one index for all dimensions, as in NAME[0, :4]")
    variables = variables_at(session.launch, session.own_step)
    given = evaluated(compiled(f"_[{text}]", "_"), {**variables, "_": np.s_})
    parts = list(given) if type(given) is tuple else [given]
    if Ellipsis not in parts:
        parts.append(Ellipsis)
    if len(parts) - 1 > len(shape):
        raise CommandError(f"too many indices for the shape {tuple(shape)}")
    at = parts.index(Ellipsis)
    parts[at : at + 1] = [slice(None)] * (len(shape) - len(parts) + 1)
    indices = []
    for axis, (size, part) in enumerate(zip(shape, parts, strict=True)):
        try:
            indices.append(range(size)[part])
        except IndexError:
            raise CommandError(f"{part} is outside dimension {axis}, of size {size}") from None
        except (TypeError, ValueError) as error:
            raise CommandError(f"an index is a whole number or a slice ({error})") from None
    return Selection(shape, tuple(indices))


def shown(snapshot: _core.Snapshot, part: Selection, form: str = "", *, brief: bool = False) -> str:
    """As NumPy prints it, with `?` for an undefined element."""
    flags = np.frombuffer(snapshot.origins(), np.uint8)

    def text(cell: int) -> str:
        if not form or flags[cell]:
            return snapshot.text(cell)
        bits = snapshot.bits(cell)
        return str(bits) if form == "u" else f"0x{bits:0{-(-snapshot.bit_width // 4)}x}"

    ranges = part.ranges
    within = tuple(
        slice(each.start, None if each.stop < 0 else each.stop, each.step) for each in ranges
    )
    selected = flags.reshape(part.shape)[within]
    undefined = np.count_nonzero(selected)
    note = f"{undefined} of {selected.size} elements are undefined (?)" if undefined else ""
    if brief:
        first = part.cells([each[: 2 * _EDGE] for each in ranges]).ravel()[: 2 * _EDGE]
        line = " ".join(map(text, first)) + (" ..." if selected.size > first.size else "")
        notes = "; ".join(filter(None, [note, *oddities(array_of(snapshot))]))
        return f"[{line}]  {notes}".rstrip() if part.shape else line
    is_long = selected.size > _SHOWN_IN_FULL
    # One more than the edges, so that NumPy sees that something is left out.
    picks = [
        [*x[: _EDGE + 1], *x[-_EDGE:]] if is_long and len(x) > 2 * _EDGE else x for x in ranges
    ]
    cells = part.cells(picks)
    width = max((len(text(cell)) for cell in cells.flat), default=0)
    body = np.array2string(
        cells,
        max_line_width=100,
        formatter={"int": lambda cell: text(int(cell)).rjust(width)},
        threshold=0 if is_long else _SHOWN_IN_FULL,
        edgeitems=_EDGE,
    )
    return f"{body}\n{note}" if note and cells.ndim else body
