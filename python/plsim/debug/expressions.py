"""Python expressions on refs, the kernel's variables and the debugger's own."""

from __future__ import annotations

import ast
import builtins
import contextlib
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from plsim import _core
from plsim.debug import data, variables
from plsim.debug.session import Session
from plsim.debug.stops import VARIABLES, CommandError, evaluated, steps_on, variables_at
from plsim.files import write_file
from plsim.trace.launches import SourceLine, TracedLaunch

_FUNCTIONS = "abs all any bool float int len max min range round sum tuple".split()  # noqa: SIM905
_ALWAYS = {"np": np, "jnp": np, **{name: getattr(builtins, name) for name in _FUNCTIONS}}
_LOCAL, _NUMBERED = "_local_", "_value_"


class Expression:
    def __init__(self, text: str) -> None:
        text = re.sub(r"\$(?=\d)", _NUMBERED, re.sub(r"\blocals\.", _LOCAL, text.strip()))
        try:
            tree = ast.parse(text, mode="eval")
            self._code = compile(tree, "<command>", "eval")
        except SyntaxError as error:
            raise CommandError(f"not a Python expression: {error.msg}") from None
        names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
        own = {node.id for node in names if isinstance(node.ctx, ast.Store)}
        own |= {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
        self.names = sorted({node.id for node in names} - own - set(VARIABLES))

    def check_names(self, session: Session, at: SourceLine) -> None:
        for name in self.names:
            is_known = name in ("loops", *_ALWAYS) or name.removeprefix(
                _LOCAL
            ) in variables.bindings_at(at)
            if not is_known and all(ref.name != name for ref in data.refs(session)):
                raise CommandError(
                    f"`{name}` is not known here; there are refs, the kernel's variables, "
                    f"loops, {', '.join(VARIABLES)}"
                )

    def value(self, session: Session, numbered: Sequence[_core.Snapshot] = ()) -> Any:
        scope = variables_at(session.launch, session.own_step)
        scope |= {name: _named(session, name, numbered) for name in self.names}
        with np.errstate(all="ignore"):
            return evaluated(self._code, scope)


def _named(session: Session, name: str, numbered: Sequence[_core.Snapshot]) -> Any:
    if name.startswith(_NUMBERED):
        return data.array_of(data.numbered(numbered, name.removeprefix(_NUMBERED)))
    if name == "loops":
        return tuple(session.cursor.loops(session.thread))
    if name in ("np", "jnp"):
        return np
    if any(ref.name == name for ref in data.refs(session)):
        contents = session.cursor.read(data.ref_named(session, name)[0].buffer)
        if contents is None:
            raise CommandError(f"`{name}` holds no data at this step")
        return data.array_of(contents)
    if (local := name.removeprefix(_LOCAL)) in variables.bindings_at(session.stack[session.frame]):
        return data.array_of(variables.value_of(session, local))
    if name in _ALWAYS:
        return _ALWAYS[name]
    raise data.unknown_name(session, local)


class Condition:
    """Data can only be followed forwards, so each launch is gone through once, as far as needed."""

    def __init__(self, text: str, at: SourceLine) -> None:
        self._expression, self._at = Expression(text), at
        self._sessions: dict[TracedLaunch, Session] = {}
        self._unseen: dict[TracedLaunch, Iterator[int]] = {}
        self._results: dict[tuple[TracedLaunch, int], bool | CommandError] = {}

    def holds(self, launch: TracedLaunch, number: int, direction: int) -> bool:
        if direction < 0 and self._expression.names:
            unseen = self._unseen.setdefault(launch, steps_on(launch, self._at, 0, 1))
            while (launch, number) not in self._results and (
                step := next(unseen, None)
            ) is not None:
                self._find_out(launch, step)
        result = self._find_out(launch, number)
        if isinstance(result, CommandError):
            raise result
        return result

    def _find_out(self, launch: TracedLaunch, number: int) -> bool | CommandError:
        if (launch, number) not in self._results:
            if launch not in self._sessions:
                self._sessions = {launch: Session([launch])}
            session = self._sessions[launch]
            session.go(number)
            session.frame = session.stack.index(self._at)
            try:
                self._results[launch, number] = _truth(self._expression.value(session))
            except CommandError as error:
                self._results[launch, number] = error
        return self._results[launch, number]


def _truth(value: Any) -> bool:
    if isinstance(value, np.ndarray) and value.size != 1:
        raise CommandError("it gives an array; end it with .any() or .all()")
    return bool(value)


def _numbers(value: Any) -> Any:
    with contextlib.suppress(ValueError):
        if (array := np.ma.asarray(value)).dtype.kind in "biuf":
            return array
    raise CommandError("that is no array of numbers")


def summary(value: Any) -> str:
    array = _numbers(value)
    defined = array.compressed()
    finite = defined[np.isfinite(defined)]
    parts = [f"{array.size} elements"]
    if finite.size:
        parts.append(
            f"from {finite.min()!s} to {finite.max()!s}, mean {finite.mean(dtype=float):.6g}"
        )
    return "; ".join(parts + data.oddities(array, with_zeros=True))


def save(path: Path, value: Any) -> str:
    array = _numbers(value)
    filler = np.nan if array.dtype.kind == "f" else 0
    content = io.BytesIO()
    np.save(content, np.asarray(np.ma.filled(array, filler)))
    try:
        write_file(path, content.getvalue())
    except OSError as error:
        raise CommandError(f"{path}: {error.strerror}") from None
    undefined = np.ma.count_masked(array)
    note = f", with {filler} for {undefined} undefined elements" if undefined else ""
    return f"Wrote {array.dtype}{list(array.shape)} to {path}{note}"
