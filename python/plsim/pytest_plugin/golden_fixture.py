"""The `golden` fixture, which the plugin declares."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from plsim.errors import Unsupported
from plsim.golden import Rules, backends, folders, verdicts
from plsim.golden.file import SUFFIX
from plsim.golden.recording import Recording, slug
from plsim.simulation import Simulation


def _folder_name(name: str) -> str:
    """Names that differ only in letter case or punctuation must not share a folder."""
    plain = slug(name)
    if name in (plain, "[".join(plain.split("-", 1)) + "]"):
        return plain
    return f"{plain}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


@dataclasses.dataclass
class GoldenFixture:
    request: pytest.FixtureRequest
    _used: set[Path] = dataclasses.field(default_factory=set)

    @contextlib.contextmanager
    def __call__(self, name: str = "", **rules: Any) -> Iterator[Path]:
        """Compares the launches inside the block with this test's golden files.

        `name` tells several blocks of one test apart, and `rules` are the fields of
        `plsim.golden.Rules`. Yields the files' folder.
        """
        __tracebackhide__ = True
        given, recording = Rules(**rules), Recording()
        is_simulated = bool(Simulation._open)
        kind = Simulation._open[-1]._chip.device_kind if is_simulated else self._hardware().chip
        folder = self._folder(name, kind)
        running = backends.recording_simulated if is_simulated else self._hardware().running
        with running(recording):
            yield folder
        if recording.left_out:
            raise Unsupported("\n".join(recording.left_out))
        if not recording.goldens:
            pytest.fail("no Pallas kernel was launched inside `with golden()`", pytrace=False)

        old = sorted(folder.glob(f"*{SUFFIX}"))
        if self.request.config.option.plsim_update and not (
            is_simulated and any(map(folders.why_precious, old))
        ):
            folders.save_all(folder, recording.goldens)
            for path in old:
                if path.name not in recording.goldens:
                    path.unlink()
        elif not old:
            pytest.fail(f"{folder} has no golden files; --plsim-update writes them", pytrace=False)
        else:
            expected = {path.name: path for path in old}
            verdicts.insist(list(folders.compare_all(expected, recording.goldens, given)))

    @staticmethod
    def _hardware() -> backends.Backend:
        try:
            return backends.backend_named("hardware")
        except ValueError as error:
            pytest.fail(f"{error}; to simulate one, use --plsim=CHIP or the marker", pytrace=False)

    def _folder(self, name: str, device_kind: str) -> Path:
        """By JAX's name for the chip, which both a simulation and a plain copy of plsim know."""
        test = self.request.node
        inside_module = test.listchain()[
            test.listchain().index(test.getparent(pytest.Module)) + 1 :
        ]
        parts = [node.name for node in inside_module] + ([name] if name else [])
        root: Path = test.path.parent / "goldens" / test.path.stem
        folder = root.joinpath(*map(_folder_name, parts), slug(device_kind))
        if folder in self._used:
            raise ValueError('give each further block of a test a name, as in golden("backward")')
        self._used.add(folder)
        return folder
