"""The launches that the viewers' tests look at."""

import contextlib
import functools
import runpy
import warnings
from pathlib import Path

import plsim

EXAMPLES = Path(__file__).parents[3] / "examples"


def traced(chip, function, **settings):
    """The simulation of `function`, whatever it finds."""
    simulation = plsim.simulate(chip, trace=True, **settings)
    failures = contextlib.suppress(plsim.KernelError, plsim.Unsupported, AssertionError)
    with warnings.catch_warnings(action="ignore"), failures, simulation:
        function()
    assert simulation.launches
    return simulation


@functools.cache
def lesson(name):
    chip = "h100" if name in ("multimem", "release", "wgmma") else "tpu-v5e"
    chip = "b200" if name == "tmem" else chip
    return traced(chip, lambda: runpy.run_path(str(EXAMPLES / f"lessons/{name}.py")))
