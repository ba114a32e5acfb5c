"""Runs a golden file's launch on the machine of an open `simulate` block."""

from __future__ import annotations

import dataclasses

import numpy as np

from plsim import _core
from plsim.golden import sources
from plsim.golden.file import Array, Golden
from plsim.simulation import Simulation


def rerun(golden: Golden) -> list[Array]:
    """Returns today's outputs, shaped like `golden.outputs`. The block gets the launch as usual.

    golden = plsim.golden.load(path)
    with plsim.simulate(golden.chip, **golden.simulate_settings()):
        outputs = plsim.golden.rerun(golden)
    """
    from plsim._jax import ffi_call

    if not Simulation._open:
        raise ValueError("a golden file runs again only inside plsim.simulate")
    golden = dataclasses.replace(golden, ir=sources.local(golden.ir))
    digest = ffi_call.compile_kernel(_core.chip_named(Simulation._open[-1].chip), golden.ir)
    file = golden.kernel, golden.to_bytes()
    contents = Simulation._open[-1]._executions.attend(
        lambda: _core.rerun_golden(file, digest), lambda: False
    )
    return [
        np.frombuffer(content, recorded.dtype).reshape(recorded.shape)
        for content, recorded in zip(contents, golden.outputs, strict=True)
    ]
