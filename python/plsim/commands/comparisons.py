"""What the subcommands that record and compare launches have in common."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from plsim import _core
from plsim.commands import ExitCode, flags, terminal
from plsim.commands.script import Script, show_error, take_stdout
from plsim.errors import KernelError
from plsim.files import write_file

if TYPE_CHECKING:
    from plsim.golden import Rules, Verdict
    from plsim.golden.recording import Recording

EXIT_CODES = (
    "exit codes: 0 all agree, 1 results differ or a kernel has a bug, 2 bad input, "
    "3 plsim cannot simulate a kernel, 4 plsim has a bug"
)


def declare_rules(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("tolerance, where the claim is not bit for bit")
    group.add_argument("--rtol", type=float, metavar="R", help="relative to the expected value")
    group.add_argument("--atol", type=float, metavar="A", help="absolute; it adds to --rtol")
    group.add_argument("--ulp", type=float, metavar="N", help="in units in the last place")
    parser.add_argument(
        "--allow-changed-kernel", action="store_true", help="judge by the results alone"
    )
    parser.add_argument("--json", metavar="FILE|-", help="write the verdicts as JSON")


def declare_selection(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--kernel", default="*", metavar="PATTERN", help="only kernels so named")
    parser.add_argument("--limit", type=int, metavar="N", help="the most launches of each name")


def given_rules(args: argparse.Namespace) -> Rules:
    from plsim.golden import Rules

    tolerance = {name: getattr(args, name) for name in ("rtol", "atol", "ulp")}
    warn = args.plsim_warn or ()
    rules = Rules(
        **tolerance, allow_changed_kernel=args.allow_changed_kernel, chip=args.chip, warn=warn
    )
    rules.for_engine()  # a bad name must stop the command before its work
    return rules


def prepare_devices(backend: str, count: int | None) -> None:
    from plsim.golden import backends

    if not backends.is_hardware(backend):
        flags.use_cpu_devices(count)
    elif count is not None:
        raise ValueError("--devices is for simulated devices; hardware has those that JAX finds")


class _Ending:
    """Inside a block, lets a script end by `sys.exit(0)` as if it had run to its last line."""

    def __enter__(self) -> None:
        self._folder = os.getcwd()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        os.chdir(self._folder)  # the command's own paths, and those in golden files, start there
        return isinstance(error, SystemExit) and error.code in (None, 0)


@contextlib.contextmanager
def _nested(block: contextlib.AbstractContextManager[object]) -> Iterator[None]:
    with block, _Ending():
        yield


def run_script(script: Script, block: contextlib.AbstractContextManager[object]) -> int:
    """Shows what went wrong, and returns the exit code."""
    outcome = script.run_inside(_nested(block))
    with contextlib.suppress(OSError, ValueError):  # it may be closed
        sys.stdout.flush()
    if isinstance(outcome, KernelError):
        for finding in outcome.findings:
            terminal.show_finding(finding)
    return outcome if isinstance(outcome, int) else show_error(outcome)


def show_left_out(recording: Recording) -> int:
    for reason in recording.left_out:
        terminal.show_line(f"not recorded: {reason}")
    return ExitCode.UNSUPPORTED if recording.left_out else ExitCode.CLEAN


class Report:
    """Where verdicts go. Make it before running a script, which may print or change folder."""

    def __init__(self, destination: str | None) -> None:
        self._path = None if destination in (None, "-") else Path(str(destination)).absolute()
        if self._path and (self._path.is_dir() or not self._path.parent.is_dir()):
            raise ValueError(f"--json needs a file in a folder that exists, not {destination!r}")
        # Taken for a switch, it swallows the first golden file or the script.
        if self._path and self._path.suffix.lower() in (".safetensors", ".py"):
            raise ValueError(
                f"--json takes a file to write or -, and would overwrite {destination}"
            )
        self._stdout: BinaryIO | None = take_stdout() if destination == "-" else None

    def show(self, verdicts: Iterable[Verdict], otherwise: int = ExitCode.CLEAN) -> int:
        """Prints each verdict as it comes. Returns their exit code, or else `otherwise`."""
        from plsim.golden.verdicts import sum_up

        shown = []
        for verdict in verdicts:
            print(verdict, flush=True)
            shown.append(verdict)
        line, code = (
            sum_up(shown) if shown else ("nothing was compared", otherwise or ExitCode.BAD_INPUT)
        )
        code = code or otherwise
        terminal.show_line(line, is_good=code == ExitCode.CLEAN)
        content = _core.golden_report(code, [json.dumps(each.details) for each in shown]).encode()
        if self._path:
            write_file(self._path, content)
        if self._stdout:
            with self._stdout:
                self._stdout.write(content)
        return code
