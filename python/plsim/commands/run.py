"""`plsim run`."""

from __future__ import annotations

import argparse
import contextlib
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from plsim.commands import ExitCode, flags, terminal
from plsim.commands.script import Script, show_error, take_stdout
from plsim.errors import KernelError
from plsim.files import write_file
from plsim.lines import table
from plsim.results import Launch
from plsim.simulation import Simulation, simulate
from plsim.trace import perfetto


def declare(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    run = commands.add_parser(
        "run",
        help="run a script with its kernels simulated",
        usage="plsim run --chip CHIP [options] script.py [ARGS ...]",
        epilog="exit codes: 0 clean, 1 a kernel has a bug or an assert failed, "
        "2 bad input or any other exception, 3 plsim cannot simulate a kernel, 4 plsim has a bug",
        allow_abbrev=False,
    )
    run.add_argument("--chip", help="such as tpu-v5e or h100")
    flags.add_flags(run.add_argument, "--")
    run.add_argument("--json", metavar="FILE|-", help="write the launches and findings as JSON")
    run.add_argument("--dump-ir", metavar="DIR", type=Path, help="write each kernel's IR there")
    run.add_argument("--trace", metavar="FILE", help="write each launch's steps, for Perfetto")
    flags.add_why(run)
    run.add_argument("--counters", action="store_true", help="show what each line has done")
    run.add_argument(
        "--require-launch", action="store_true", help="exit with 2 if no kernel is launched"
    )
    Script.declare(run)
    run.set_defaults(main=main)


def _dump_ir(folder: Path, launches: Sequence[Launch]) -> None:
    names = {launch.ir: launch.name for launch in launches if launch.ir}
    for number, (ir, name) in enumerate(names.items()):
        stem = re.sub(r"[^\w.-]+", "_", name, flags=re.ASCII)[:100]
        write_file(folder / f"{number}-{stem}.mlir", ir.encode())


def _show_lineages(simulation: Simulation, questions: Sequence[str]) -> None:
    from plsim.debug import why

    for launch, lineages in why.answers(simulation.tracing(), questions).items():
        for lineage in lineages:
            told = "\n".join(why.told(lineage))
            terminal.show_line(f"after launch {launch.number}, {told}", is_good=True)


def show_outcome(
    simulation: Simulation, outcome: Exception | int, settings: Mapping[str, Any]
) -> int:
    """Shows the findings and a summary, and returns the exit code."""
    with contextlib.suppress(OSError, ValueError):  # it may be closed
        sys.stdout.flush()
    findings = simulation.findings
    if isinstance(outcome, KernelError):  # which a block of the script's own may have raised
        findings += [finding for finding in outcome.findings if finding not in findings]
    for finding in findings:
        terminal.show_finding(finding)
    code = outcome if isinstance(outcome, int) else show_error(outcome)
    line = terminal.summary(simulation.chip, simulation.launches, findings, settings)
    if code != ExitCode.CLEAN and not isinstance(outcome, KernelError):
        line += "; the script failed"
    terminal.show_line(line, is_good=code == ExitCode.CLEAN and bool(simulation.launches))
    return code


def main(args: argparse.Namespace) -> int:
    if args.chip is None:  # argparse would call it missing even if it follows the script
        raise ValueError("run needs --chip, before the script")
    script = Script.given(args)
    settings = flags.given_settings(args)
    simulation = simulate(
        args.chip,
        **settings,
        trace=bool(args.trace is not None or args.why),
        counters=args.counters,
    )
    json_path = None if args.json in (None, "-") else script.output("--json", args.json)
    trace_path = None if args.trace is None else script.output("--trace", args.trace)
    ir_folder = args.dump_ir and args.dump_ir.absolute()
    if ir_folder:
        ir_folder.mkdir(parents=True, exist_ok=True)
    stdout = take_stdout() if args.json == "-" else None

    flags.use_cpu_devices(args.plsim_devices)
    earlier = Simulation._launches_in_process  # which counts those of the script's own blocks too
    code = show_outcome(simulation, script.run_inside(simulation), settings)
    if (
        args.require_launch
        and code == ExitCode.CLEAN
        and Simulation._launches_in_process == earlier
    ):
        terminal.show_line("--require-launch fails the run")
        code = ExitCode.BAD_INPUT

    if args.counters:
        for text in table.tables(simulation.line_counters):
            terminal.show_line(text, is_good=True)
    if args.json:
        content = simulation._machine.report(code).decode(errors="replace").encode()
        if json_path:
            write_file(json_path, content)
        if stdout:
            with stdout:
                stdout.write(content)
    if trace_path:
        trace, left_out = perfetto.trace_json(simulation.tracing())
        write_file(trace_path, trace)
        line = "\n  ".join([f"wrote {args.trace}, where {perfetto.TIME_AXIS}.", *left_out])
        terminal.show_line(line, is_good=True)
    if ir_folder:
        _dump_ir(ir_folder, simulation.launches)
    if args.why:
        _show_lineages(simulation, args.why)
    return code
