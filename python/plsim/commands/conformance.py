"""`plsim conformance`."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import importlib.util
import os
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from plsim.commands import ExitCode, flags, terminal
from plsim.conformance import suite as suites
from plsim.conformance import table
from plsim.conformance.job import Job
from plsim.conformance.results import COLLECTION, Results
from plsim.conformance.suite import Run, Suite
from plsim.simulation import simulate

_LOOK_SECONDS = 0.5
_START_SECONDS = 120  # that importing a file may take, beyond a test's time limit
_FAILURES_SHOWN = 20


def declare(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser(
        "conformance",
        help="run the tests of a checkout of JAX or of a kernel library, and print a table",
        usage="plsim conformance --suite NAME [options] CHECKOUT [FILE ...]\n"
        "       plsim conformance --chip CHIP [options] CHECKOUT FILE ...",
        epilog="exit codes: 0 every failure has a verdict, 1 some have none, 2 bad input, or "
        "no kernel was launched",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("checkout", type=Path, metavar="CHECKOUT")
    add(
        "files", nargs="*", metavar="FILE", help="test files or notebooks, from the checkout's root"
    )
    add("--suite", metavar="NAME|FILE", help=f"{', '.join(suites.known_names())}, or a TOML file")
    add("--chip", help="run the files on this one, and not as the suite says")
    add("--devices", type=flags._devices, default=1, metavar="N", help="with --chip (default 1)")
    add("--sample", type=int, metavar="N", help="at most so many tests of each file")
    add("--warn", action="append", default=[], metavar="RULE", help="as in plsim run")
    add("--timeout", type=float, default=600, metavar="SECONDS", help="of a test (default 600)")
    add("--jobs", type=int, default=os.cpu_count(), metavar="N", help="tests that run at once")
    add(
        "--results",
        type=Path,
        default=Path("conformance.jsonl"),
        metavar="FILE",
        help="a second run resumes from it (default conformance.jsonl)",
    )
    add("--retry", action="store_true", help="run again the tests that failed before")
    parser.set_defaults(main=main)


def _suite(args: argparse.Namespace) -> Suite:
    suite = suites.load(args.suite) if args.suite else Suite()
    files = [os.path.relpath(args.checkout / file, args.checkout) for file in args.files]
    if args.chip:
        every = files or dict.fromkeys(run.file for run in suite.runs)
        runs = [Run(file, args.chip, args.devices) for file in every]
    else:
        runs = [run for run in suite.runs if not files or run.file in files]
        if unknown := set(files) - {run.file for run in runs}:
            raise ValueError(f"give --chip, or a --suite that has {min(unknown)}")
    if not runs:
        raise ValueError("conformance needs --suite, or --chip and files")
    for run in runs:
        if not (args.checkout / run.file).is_file():
            raise ValueError(f"{args.checkout} has no file {run.file}")
    if args.sample is not None:
        runs = [
            dataclasses.replace(run, sample=min(run.sample or args.sample, args.sample))
            for run in runs
        ]
    return dataclasses.replace(suite, runs=runs, warn=[*suite.warn, *args.warn])


def _job(args: argparse.Namespace, suite: Suite, run: Run, done: list[str]) -> Job:
    job = Job(
        **dataclasses.asdict(run),
        checkout=str(args.checkout.resolve()),
        done=done,
        warn=suite.warn,
        deselect=suite.deselect,
        select=suite.select,
        unskip=suite.unskip,
        skip_init=suite.skip_init,
        mock=suite.mock,
        timeout=args.timeout,
        workers=args.jobs,
        results=str(args.results.absolute()),
    )
    # A cell needs the variables of those before it.
    return dataclasses.replace(job, done=[]) if job.is_notebook else job


def _size_of(results: Results) -> int:
    return results.path.stat().st_size if results.path.exists() else 0


def _finish(job: Job, results: Results, show_progress: Callable[[], None]) -> None:
    limit = job.timeout + _START_SECONDS
    deadline, size_before = time.monotonic() + limit, _size_of(results)
    with job.running() as process:
        while process.poll() is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_LOOK_SECONDS)
            results.refresh()
            show_progress()
            if _size_of(results) == size_before and time.monotonic() > deadline:
                raise ValueError(f"{job.file} was not imported in {limit:.0f} s; see {job.log}")
    results.refresh()


def _run_file(args: argparse.Namespace, suite: Suite, run: Run, results: Results) -> None:
    def done() -> list[str]:
        return [each.test for each in results.of(run)]

    def is_complete(tests: list[str]) -> bool:
        return results.selection(run) is not None and len(tests) == len(results.chosen(run))

    again = [each.test for each in results.of(run) if each.is_failure and args.retry]
    kept = [test for test in done() if test not in again and test != COLLECTION]
    if is_complete(kept):
        return
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    with Progress(*columns, TimeElapsedColumn(), console=Console(stderr=True)) as bar:
        task = bar.add_task(f"{run.file} on {run.chip}", total=None)

        def show_progress() -> None:
            bar.update(task, total=len(results.chosen(run)) or None, completed=len(done()))

        job = _job(args, suite, run, kept)
        _finish(job, results, show_progress)
        show_progress()
    if not is_complete(done()):
        raise ValueError(f"pytest ended before it had run all of {run.file}; {job.log} says why")


def _resume(args: argparse.Namespace, suite: Suite, results: Results) -> None:
    for run in suite.runs:
        earlier = results.selection(run)
        if earlier and (other := next(_job(args, suite, run, []).differences_from(earlier), None)):
            raise ValueError(f"{args.results} was made with {other}; name another with --results")
    if count := sum(len(results.of(run)) for run in suite.runs):
        terminal.show_line(f"resuming from {terminal.counted(count, 'result')} in {args.results}")


def main(args: argparse.Namespace) -> int:
    if importlib.util.find_spec("xdist") is None:
        raise ValueError("conformance needs pytest-xdist: pip install 'plsim[conformance]'")
    if not (args.jobs >= 1 and 0 < args.timeout < 1e6):
        raise ValueError("--jobs must be from 1 on, and --timeout from 0 to a million seconds")
    suite, results = _suite(args), Results(args.results)
    simulate(suite.runs[0].chip, warn=suite.warn)  # a bad rule must stop the command now
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the workers end too
    _resume(args, suite, results)
    for run in suite.runs:
        _run_file(args, suite, run, results)

    print(table.tables(suite, results), end="", flush=True)
    unexplained = table.without_verdict(suite, results)
    for each in unexplained[:_FAILURES_SHOWN]:
        why = next(filter(None, each.message.splitlines()), each.outcome)
        terminal.show_line(f"{each.file}::{each.test}: {why[:200]}")
    if unexplained:
        failures = terminal.counted(len(unexplained), "failure")
        terminal.show_line(f"{failures} with no verdict; {args.results} has the messages")
        return ExitCode.BUG
    if not any(each.launches for run in suite.runs for each in results.of(run)):
        raise ValueError("no kernel was launched")
    return ExitCode.CLEAN
