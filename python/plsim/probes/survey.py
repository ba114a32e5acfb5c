"""Records probes, which needs no compiled part, and judges the recordings, which does."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Iterator
from pathlib import Path

import jax

from plsim import _core
from plsim.golden import Golden, Rules, Verdict, check, load
from plsim.golden.backends import Backend
from plsim.golden.recording import Recording
from plsim.probes import gpu, tpu
from plsim.probes.probe import Probe


class Skipped(Exception):
    """This machine cannot run a probe."""


def probes_for(is_tpu: bool) -> dict[str, Probe]:
    return {probe.name: probe for probe in (tpu if is_tpu else gpu).probes()}


def record(probe: Probe, backend: Backend) -> Golden:
    if probe.devices > jax.device_count():
        raise Skipped(f"it needs {probe.devices} devices")
    recording = Recording()
    try:
        with backend.running(recording):
            jax.block_until_ready(probe.run())
    except Exception as error:  # no chip, compiler or JAX takes them all, and the rest must go on
        raise Skipped(f"{type(error).__name__}: {error}".splitlines()[0]) from error
    if recording.left_out:
        raise Skipped(recording.left_out[0])
    [golden] = recording.goldens.values()
    return dataclasses.replace(golden, kernel=probe.name)


@dataclasses.dataclass(frozen=True)
class Result:
    probe: str
    verdict: Verdict

    @property
    def was_compared(self) -> bool:
        """Not so if plsim cannot simulate the probe on this chip, or finds a bug in it."""
        return self.verdict.outcome in ("same", "close", "differs")

    @property
    def label(self) -> str:
        return self.verdict.fidelity.label

    @property
    def ops(self) -> list[str]:
        """Those that the label is about."""
        return sorted({note.op for note in self.verdict.fidelity.notes if note.label == self.label})

    @property
    def has_same_bits(self) -> bool:
        """No label covers the bits of a NaN."""
        differences = self.verdict.details["differences"]
        return self.verdict.passed and all(each["worst_ulps"] is None for each in differences)

    @property
    def is_confirmed(self) -> bool:
        return self.verdict.passed if self.label == "bounded" else self.has_same_bits


def _published_bound(verdict: Verdict) -> dict[str, float]:
    """A published bound is from the true value, which plsim has rounded by half an ulp."""
    evidence = " ".join(note.evidence for note in verdict.fidelity.notes)
    return {"ulp": sum(math.floor(float(x) + 0.5) for x in re.findall(r"([\d.]+) ulp", evidence))}


def judge(file: Golden | Path, probe: Probe, chip: str | None = None) -> Result:
    verdict = check(file, Rules(ulp=0, chip=chip), name=probe.name)
    if verdict.outcome == "differs" and verdict.fidelity.label == "bounded":
        bound = probe.bound or _published_bound(verdict)
        rules = Rules(
            rtol=bound.get("rtol"), atol=bound.get("atol"), ulp=bound.get("ulp"), chip=chip
        )
        verdict = check(file, rules, name=probe.name)
    return Result(probe.name, verdict)


def judge_folder(folder: Path, chip: str | None = None) -> Iterator[Result]:
    goldens = {path: load(path) for path in _core.golden_files_in(folder)}
    known = {is_tpu: probes_for(is_tpu) for is_tpu in (False, True)}
    for path, golden in goldens.items():
        probes = known[_core.chip_named(chip or golden.chip).is_tpu]
        if golden.kernel not in probes:
            raise ValueError(f"{path} is not the recording of a probe")
        yield judge(path, probes[golden.kernel], chip)
