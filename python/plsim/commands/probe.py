"""`plsim probe`."""

from __future__ import annotations

import argparse
import fnmatch
import shlex
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

from plsim import _core
from plsim.commands import ExitCode, comparisons, flags, record, terminal

if TYPE_CHECKING:
    from plsim.probes.survey import Result


def declare(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    probe = commands.add_parser(
        "probe",
        help="record on an accelerator the cases that confirm or refute fidelity labels",
        epilog="exit codes: 0 no label is refuted, 1 some are, 2 bad input, "
        "3 no probe could run, or plsim cannot simulate one",
        allow_abbrev=False,
    )
    action = probe.add_mutually_exclusive_group(required=True)
    action.add_argument(
        "--out", type=Path, metavar="DIR", help="record into this folder, and judge"
    )
    action.add_argument("--judge", type=Path, metavar="DIR", help="judge an earlier recording")
    probe.add_argument("--only", default="*", metavar="PATTERN", help="record the probes so named")
    probe.add_argument("--chip", help="the chip whose labels to judge (default: the accelerator)")
    probe.add_argument("--backend", default="hardware", help="plsim or interpreter, to rehearse")
    probe.add_argument("--devices", type=flags._devices, metavar="N", help="for a rehearsal")
    probe.set_defaults(main=main)


def _record(args: argparse.Namespace) -> int:
    """Returns how many probes it recorded."""
    from plsim.golden import backends, folders
    from plsim.golden.file import SUFFIX
    from plsim.probes import survey

    comparisons.prepare_devices(args.backend, args.devices)
    backend = backends.backend_named(args.backend, args.chip)
    probes = survey.probes_for(backend.is_tpu)
    names = fnmatch.filter(probes, args.only.lower())
    if not names:
        raise ValueError(f"no probe is named {args.only!r}; there are {', '.join(probes)}")
    record.prepare_folder(args.out)
    recorded = 0
    for number, name in enumerate(names, 1):
        path, step = args.out / f"{name}{SUFFIX}", f"[{number}/{len(names)}] {name}"
        if not backends.is_hardware(args.backend) and (reason := folders.why_precious(path)):
            raise ValueError(f"{reason}; rehearse in another folder")
        try:
            survey.record(probes[name], backend).save(path)
        except survey.Skipped as reason:
            terminal.show_line(f"{step}: skipped: {reason}")
        else:
            terminal.show_line(step, is_good=True)
            recorded += 1
    terminal.show_line(f"recorded {recorded} of {len(names)} probes in {args.out}", is_good=True)
    return recorded


def _describe(result: Result) -> str:
    if not result.was_compared:
        return str(result.verdict)
    word = "confirmed" if result.is_confirmed else "REFUTED"
    line = f"{word:9}  {result.label:8}  {result.probe:42}  {', '.join(result.ops)}".rstrip()
    if result.has_same_bits:
        return line + ("  (bit for bit)" if result.label == "bounded" else "")
    _, _, details = str(result.verdict).partition("\n")
    if result.verdict.passed and not result.is_confirmed:
        details += "\n  zeros differ in their sign"
    return f"{line}\n{textwrap.indent(details, '  ')}"


def _judge(folder: Path, chip: str | None) -> int:
    from plsim.golden.verdicts import sum_up
    from plsim.probes import survey

    results, failures = [], []
    for result in survey.judge_folder(folder, chip):
        print(_describe(result), flush=True)
        if result.was_compared:
            results.append(result)
        else:
            failures.append(result.verdict)
    refuted = sum(not result.is_confirmed for result in results)
    line = f"{len(results) - refuted} probes confirm their labels, and {refuted} refute them"
    if failures:
        line += f"; {len(failures)} could not be judged"
    if others := {result.verdict.details["expected_by"] for result in results} - {"hardware"}:
        line += f"; results from {' and '.join(sorted(others))} settle nothing about a chip"
    terminal.show_line(line, is_good=not refuted and not failures)
    return ExitCode.BUG if refuted else sum_up(failures)[1]


def main(args: argparse.Namespace) -> int:
    if args.judge:
        return _judge(args.judge, args.chip)
    if not _record(args):
        return ExitCode.UNSUPPORTED
    if _core.__file__.endswith(".py"):  # a plain copy of the package
        command = shlex.join(["plsim", "probe", "--judge", str(args.out)])
        terminal.show_line(f"where plsim is installed, run: {command}", is_good=True)
        return ExitCode.CLEAN
    return _judge(args.out, args.chip)
