"""Gathers the devices' parts in each launch into golden files."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import fnmatch
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from plsim.golden import sources
from plsim.golden.file import SUFFIX, Golden
from plsim.simulation import DEFAULT_MAX_STEPS
from plsim.version import VERSION

if TYPE_CHECKING:
    from plsim._jax.capture import Arrival


def slug(name: str) -> str:
    """A name that every file system takes, and that no shell needs quoted."""
    return re.sub(r"[^a-z0-9_.]+", "-", name.lower())[:100].strip("-.") or "kernel"


@dataclasses.dataclass
class _Launch:
    file: str
    settings: Mapping[str, Any]
    parts: list[Arrival] | None  # None if it is not wanted


class Recording:
    """The launches of one block. `kernel` is a pattern for their names; `limit` is per name."""

    def __init__(self, kernel: str = "*", limit: int | None = None) -> None:
        if limit is not None and limit < 1:
            raise ValueError(f"the limit must be a whole number from 1 on, not {limit}")
        self.goldens: dict[str, Golden] = {}  # by file name, once the block has ended
        self.left_out: list[str] = []  # why some launches could not be recorded
        self._pattern = kernel
        self._limit = limit
        self._lock = threading.Lock()
        self._launches: dict[object, _Launch] = {}
        self._counts: collections.Counter[object] = collections.Counter()

    @contextlib.contextmanager
    def listening(
        self, producer: Mapping[str, str], settings: Callable[[], Mapping[str, Any]]
    ) -> Iterator[None]:
        """All launches must have ended by the end of the block. They are kept even if it fails."""
        from plsim._jax import capture

        try:
            with capture.listening(lambda event: self._hear(event, settings())):
                yield
        finally:
            self._assemble(producer)

    def leave_out(self, reason: str) -> None:
        if reason not in self.left_out:
            self.left_out.append(reason)

    def _next(self, key: object) -> int:
        self._counts[key] += 1
        return self._counts[key] - 1

    def _hear(self, part: Arrival | str, settings: Mapping[str, Any]) -> None:
        with self._lock:
            if isinstance(part, str):
                return self.leave_out(part)
            # A device's nth launch of a kernel belongs with the nth of the other devices.
            site = (part.chip, part.kernel.ir, part.mesh_size)
            key = (site, self._next((site, part.device)))
            if key not in self._launches:
                stem = slug(part.kernel.name)
                number = self._next(stem)
                is_wanted = fnmatch.fnmatchcase(part.kernel.name, self._pattern) and (
                    self._limit is None or number < self._limit
                )
                file = f"{stem}-{number}{SUFFIX}"
                self._launches[key] = _Launch(file, settings, [] if is_wanted else None)
            if (parts := self._launches[key].parts) is not None:
                parts.append(part)

    def _assemble(self, producer: Mapping[str, str]) -> None:
        import jax

        described: dict[str, dict[str, Any]] = {}
        for launch in self._launches.values():
            if not launch.parts:
                continue
            parts, launch.parts = sorted(launch.parts, key=lambda part: part.device), None
            ir = parts[0].kernel.ir
            if ir not in described:
                described[ir] = {"ir": sources.portable(ir), "sources": sources.functions(ir)}
            self.goldens[launch.file] = Golden(
                kernel=parts[0].kernel.name,
                chip=parts[0].chip,
                devices=[part.device for part in parts],
                producer=producer,
                settings=_in_manifest(launch.settings),
                fidelity=None,
                versions={"plsim": VERSION, "jax": jax.__version__},
                inputs=[np.stack(x) for x in zip(*(part.inputs for part in parts), strict=True)],
                outputs=[np.stack(x) for x in zip(*(part.outputs for part in parts), strict=True)],
                **described[ir],
            )


def _in_manifest(settings: Mapping[str, Any]) -> dict[str, Any]:
    defaults = {"seed": 0, "policy": "random", "strict": False, "check": True, "outer_math": "chip"}
    defaults["max_steps"] = DEFAULT_MAX_STEPS
    kept = {name: settings.get(name, default) for name, default in defaults.items()}
    return {**kept, "warn": [rule._asdict() for rule in settings.get("warn", ())]}
