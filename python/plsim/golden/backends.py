"""What can run a kernel: plsim, a real accelerator, or one of JAX's interpreters."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from plsim import _core
from plsim.golden.recording import Recording
from plsim.golden.verdicts import Rules, check
from plsim.results import Launch
from plsim.simulation import Simulation, simulate, warn_rules

NAMES = ("plsim", "interpreter", "hardware", "tpu", "gpu")


class Backend(Protocol):
    @property
    def chip(self) -> str: ...

    @property
    def is_tpu(self) -> bool: ...

    def running(self, recording: Recording) -> contextlib.AbstractContextManager[None]:
        """Runs the kernels that are launched inside the block, and records them."""


@dataclasses.dataclass(frozen=True)
class Simulator:
    simulation: Simulation

    @property
    def chip(self) -> str:
        return self.simulation.chip

    @property
    def is_tpu(self) -> bool:
        return _core.chip_named(self.chip).is_tpu

    @contextlib.contextmanager
    def running(self, recording: Recording) -> Iterator[None]:
        with self.simulation, recording_simulated(recording):
            yield


@contextlib.contextmanager
def recording_simulated(recording: Recording) -> Iterator[None]:
    """Records inside an open `simulate` block. The files are of no use if this raises."""
    from plsim._jax import wait_for_launches

    simulation = Simulation._open[-1]
    earlier = len(simulation.launches)

    def settings() -> dict[str, Any]:
        return {**Simulation._open[-1]._settings, "outer_math": Simulation._open[-1]._outer_math}

    with recording.listening({"kind": "plsim"}, settings):
        yield
        wait_for_launches()
    errors = [finding for launch in simulation.launches[earlier:] for finding in launch.errors]
    if failure := simulation._failure(errors):
        raise failure
    allow_unused_tails(recording, simulation.launches[earlier:])
    _finish(recording)


def allow_unused_tails(recording: Recording, launches: Sequence[Launch]) -> None:
    """A file has no program that could cut off what its launch leaves undefined."""
    kernels = {launch.name for launch in launches if launch.leaves_undefined}
    for name, golden in list(recording.goldens.items()):
        if golden.kernel in kernels:
            rule = {"kind": "uninitialized", "kernel": golden.kernel, "file": ""}
            settings = {**golden.settings, "warn": [*golden.settings["warn"], rule]}
            recording.goldens[name] = dataclasses.replace(golden, settings=settings)


def _finish(recording: Recording) -> None:
    """Runs each launch alone, which shows that its file will pass, and gives its fidelity."""
    for name, golden in list(recording.goldens.items()):
        verdict = check(golden, Rules(allow_changed_kernel=True))
        if verdict.outcome != "same":
            del recording.goldens[name]
            recording.leave_out(
                f"`{golden.kernel}` depends on an earlier launch or on its schedule"
            )
            continue
        claims = sorted({(note.op, note.label, note.evidence) for note in verdict.fidelity.notes})
        notes = [dict(zip(("op", "label", "evidence"), each, strict=True)) for each in claims]
        fidelity = {"label": verdict.fidelity.label, "notes": notes}
        recording.goldens[name] = dataclasses.replace(golden, fidelity=fidelity)


@dataclasses.dataclass(frozen=True)
class Interpreter:
    """JAX's TPU or Mosaic GPU interpreter, on devices that answer for `chip`."""

    chip: str
    settings: Mapping[str, Any]

    @property
    def is_tpu(self) -> bool:
        return _core.chip_named(self.chip).is_tpu

    @contextlib.contextmanager
    def running(self, recording: Recording) -> Iterator[None]:
        from plsim._jax import native

        refuse_inside_simulate()
        with (
            recording.listening({"kind": "interpreter"}, lambda: self.settings),
            native.on_interpreter(_core.chip_named(self.chip)),
        ):
            yield


class Hardware:
    """JAX's default devices, which must be TPUs or GPUs. It needs no compiled part."""

    def __init__(self, family: str, chip: str | None, settings: Mapping[str, Any]) -> None:
        from plsim._jax import native

        refuse_inside_simulate()
        found = native.Accelerator.attached()
        if family == ("gpu" if found.is_tpu else "tpu"):
            raise ValueError(f"there is no {family.upper()} here: JAX's devices are {found.name}")
        self._producer = {"kind": "hardware", "device": found.name, "runtime": found.runtime}
        self._accelerator = dataclasses.replace(found, name=chip or found.name)
        self._settings = settings

    @property
    def chip(self) -> str:
        return self._accelerator.name

    @property
    def is_tpu(self) -> bool:
        return self._accelerator.is_tpu

    @contextlib.contextmanager
    def running(self, recording: Recording) -> Iterator[None]:
        from plsim._jax import native

        refuse_inside_simulate()
        with (
            recording.listening(self._producer, lambda: self._settings),
            native.on_accelerator(self._accelerator),
        ):
            yield


def refuse_inside_simulate() -> None:
    if Simulation._open:
        raise ValueError("inside plsim.simulate every kernel is simulated; leave the block first")


def is_hardware(name: str) -> bool:
    return name.strip().lower() in ("hardware", "tpu", "gpu")


def backend_named(name: str, chip: str | None = None, **settings: Any) -> Backend:
    """`settings` are those of `simulate`. The other backends only note them, for `check`."""
    key = name.strip().lower()
    if key not in NAMES:
        raise ValueError(f"unknown backend {name!r}; plsim knows {', '.join(NAMES)}")
    if is_hardware(key):
        warn = warn_rules.parse_rules(settings.get("warn", ())) + warn_rules.project_rules(
            Path.cwd()
        )
        return Hardware(key, chip, {**settings, "warn": warn})
    if chip is None:
        raise ValueError(f"the backend {key} needs a chip, such as tpu-v5e or h100")
    simulation = simulate(chip, **settings)
    return (
        Simulator(simulation)
        if key == "plsim"
        else Interpreter(simulation.chip, {**simulation._settings, "outer_math": "cpu"})
    )
