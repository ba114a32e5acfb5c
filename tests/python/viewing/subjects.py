"""The launches that the viewers' tests look at."""

import contextlib
import functools
import inspect
import runpy
import warnings
from pathlib import Path

import plsim
from plsim.debug import Shell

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


def debugger(simulation):
    """A function that runs commands, and returns what the last one printed."""
    shell = Shell(simulation.tracing())
    list(shell.greeting())
    return lambda *lines: ["\n".join(shell.execute(line)) for line in lines][-1]


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    [offset] = [offset for offset, line in enumerate(lines) if text in line]
    return first + offset
