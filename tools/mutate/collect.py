"""A pytest plugin that keeps a small launch of each kernel that a suite's passing tests run.

PYTHONPATH=path/to/plsim pytest -p tools.mutate.collect --keep-launches=DIR --plsim=CHIP
"""

from __future__ import annotations

import re
from collections.abc import Generator
from pathlib import Path

import pytest

from plsim._jax import wait_for_launches
from plsim.golden.backends import allow_unused_tails
from plsim.golden.file import SUFFIX, Golden
from plsim.golden.recording import Recording, slug
from plsim.simulation import Simulation

_MOST_BYTES = 2**25


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--keep-launches", metavar="DIR", type=Path, default=Path("launches"))


@pytest.hookimpl(wrapper=True, trylast=True)  # inside plsim's own, which opens the simulation
def pytest_runtest_call(item: pytest.Item) -> Generator[None, object, object]:
    if not Simulation._open:
        return (yield)
    simulation, recording = Simulation._open[-1], Recording(limit=1)
    with recording.listening({"kind": "plsim"}, lambda: simulation._settings):
        result = yield
        wait_for_launches()
    if not any(launch.errors for launch in simulation.launches):
        allow_unused_tails(recording, simulation.launches)
        for golden in recording.goldens.values():
            _keep(golden, item.config.option.keep_launches / item.path.stem)
    return result


def _keep(golden: Golden, folder: Path) -> None:
    # Kernels often have their block sizes in their names.
    path = folder / (slug(re.sub(r"\d+", "", golden.kernel)) + SUFFIX)
    size = sum(array.nbytes for array in (*golden.inputs, *golden.outputs))
    if size < (path.stat().st_size // 2 if path.exists() else _MOST_BYTES):
        folder.mkdir(parents=True, exist_ok=True)
        golden.save(path)
