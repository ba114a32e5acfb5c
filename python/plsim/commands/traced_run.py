"""What `plsim debug` and `plsim report` look at: a script, or a golden file."""

from __future__ import annotations

import argparse
import linecache
import warnings

from plsim import golden
from plsim.commands import ExitCode, flags
from plsim.commands.run import show_outcome
from plsim.commands.script import Script
from plsim.errors import InternalError, KernelError, KernelWarning, Unsupported
from plsim.golden.file import SUFFIX
from plsim.simulation import Simulation, simulate
from plsim.trace import TracedLaunch, Tracing

USAGE = "(--chip CHIP script.py [ARGS ...] | GOLDEN.safetensors)"


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--chip", help="such as tpu-v5e or h100; a golden file has its own")
    flags.add_flags(parser.add_argument, "--")
    Script.declare(parser)


def use_recorded_source(file: golden.Golden, launch: TracedLaunch) -> None:
    """The kernel's lines are those of the text that was recorded, whatever is on disk now."""
    for path in {at.file for stack in launch.stacks for at in stack}:
        functions = [each for each in file.sources if f"/{path}".endswith(f"/{each['file']}")]
        on_disk = linecache.getlines(path)
        recorded = {
            each["line"] + offset: text
            for each in reversed(functions)
            for offset, text in enumerate(each["text"].split("\n"))
        }
        if all(text in "".join(on_disk[line - 1 : line]) for line, text in recorded.items()):
            continue
        lines = [f"{recorded.get(line, '')}\n" for line in range(1, max(recorded) + 1)]
        linecache.cache[path] = (0, None, lines, path)


def rerun(file: golden.Golden, simulation: Simulation) -> Exception | int:
    try:
        with warnings.catch_warnings(), simulation:
            warnings.simplefilter("ignore", KernelWarning)  # they are shown with the errors
            golden.rerun(file)
    except (KernelError, Unsupported, InternalError) as error:
        return error
    return ExitCode.CLEAN


def traced(args: argparse.Namespace, script: Script) -> tuple[Tracing, int]:
    """Runs it as `plsim run` does, and returns its launches and its exit code."""
    settings = flags.given_settings(args)
    flags.use_cpu_devices(args.plsim_devices)
    if script.argv[0].lower().endswith(SUFFIX):
        if script.argv[1:]:
            raise ValueError(f"options go before the golden file, and {script.argv[1]} is after it")
        file = golden.load(script.argv[0])
        settings = file.simulate_settings() | settings
        simulation = simulate(args.chip or file.chip, **settings, trace=True)
        outcome = rerun(file, simulation)
        for launch in simulation.tracing().launches:
            use_recorded_source(file, launch)
    elif args.chip is None:
        raise ValueError(f"{args.command} needs --chip, before the script")
    else:
        simulation = simulate(args.chip, **settings, trace=True)
        outcome = script.run_inside(simulation)
    return simulation.tracing(), show_outcome(simulation, outcome, settings)
