"""Running a user's script for a subcommand."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import os
import sys
import threading
import traceback
import types
import warnings
from pathlib import Path
from typing import BinaryIO

from plsim.commands import ExitCode, terminal
from plsim.errors import InternalError, KernelError, KernelWarning, Unsupported


@dataclasses.dataclass(frozen=True)
class Script:
    source: bytes
    argv: list[str]

    @staticmethod
    def declare(parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "script", nargs=argparse.REMAINDER, help="the script, then its arguments"
        )

    @classmethod
    def given(cls, args: argparse.Namespace) -> Script:
        argv = args.script[1:] if args.script[:1] == ["--"] else args.script
        if not argv:
            raise ValueError(f"{args.command} needs a script, after the options")
        return cls(Path(argv[0]).read_bytes(), argv)

    def output(self, flag: str, name: str) -> Path:
        """Absolute, since the script may change folder; checked now, since it may run for long."""
        path = Path(name).absolute()
        if path.is_dir() or not path.parent.is_dir():
            raise ValueError(f"{flag} needs a file in a folder that exists, not {name!r}")
        if path.exists() and path.samefile(self.argv[0]):
            raise ValueError(f"{flag} would overwrite {self.argv[0]}")
        return path

    def execute(self) -> None:
        """Runs as `python` does. runpy would make the file name relative, or argv[0] not."""
        module = types.ModuleType("__main__")
        module.__file__ = os.path.abspath(self.argv[0])
        sys.modules["__main__"] = module
        sys.argv = list(self.argv)
        if not sys.flags.safe_path:
            sys.path[0] = str(Path(self.argv[0]).resolve().parent)
        older_threads = set(threading.enumerate())
        try:
            exec(compile(self.source, module.__file__, "exec", dont_inherit=True), vars(module))
        except SystemExit:
            _wait_for_threads_but(older_threads)
            raise
        _wait_for_threads_but(older_threads)

    def run_inside(self, block: contextlib.AbstractContextManager[object]) -> Exception | int:
        """Returns what the script or its kernels raised, or else its exit code."""
        try:
            with warnings.catch_warnings(), block:
                try:
                    self.execute()
                finally:
                    warnings.simplefilter("ignore", KernelWarning)  # they are shown with the errors
        except Exception as error:
            return error
        except SystemExit as stop:
            if stop.code is None or isinstance(stop.code, int):
                return int(stop.code or 0)
            print(stop.code, file=sys.stderr)
            return 1
        return ExitCode.CLEAN


def _wait_for_threads_but(older: set[threading.Thread]) -> None:
    """As Python does at exit, when the block would be closed to their launches."""
    if any(not thread.daemon for thread in set(threading.enumerate()) - older):
        threading._shutdown()  # type: ignore[attr-defined]


def show_error(error: Exception) -> int:
    if isinstance(error, KernelError):
        return ExitCode.BUG
    if isinstance(error, Unsupported):
        terminal.show_line(f"unsupported: {error}")
        return ExitCode.UNSUPPORTED
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename == __file__:
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)
    if isinstance(error, InternalError):
        return ExitCode.INTERNAL_ERROR
    return ExitCode.BUG if isinstance(error, AssertionError) else ExitCode.BAD_INPUT


def take_stdout() -> BinaryIO:
    """Sends all else that is printed, by Python or by the engine, to standard error."""
    stdout = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return stdout
