"""The `plsim` command."""

from __future__ import annotations

import argparse
import importlib
import importlib.metadata

from plsim.commands import ExitCode, terminal
from plsim.errors import InternalError
from plsim.version import VERSION

_COMMANDS = (
    "run",
    "record",
    "check",
    "diff",
    "fuzz",
    "probe",
    "debug",
    "report",
    "explain",
    "conformance",
)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="plsim", description="Simulates JAX Pallas kernels on the CPU, and finds their bugs."
    )
    parser.add_argument("--version", action="store_true", help="show the versions of plsim and JAX")
    commands = parser.add_subparsers(dest="command")
    for name in _COMMANDS:
        importlib.import_module(f"plsim.commands.{name}").declare(commands)
    return parser


def main() -> int:
    parser = _parser()
    args = parser.parse_args()
    if args.version:
        print(f"plsim {VERSION} (JAX {importlib.metadata.version('jax')})")
        return ExitCode.CLEAN
    if args.command is None:
        parser.error(f"expected a command: {', '.join(_COMMANDS)}")
    try:
        return int(args.main(args))
    except ValueError as error:
        terminal.show_line(str(error))
    except OSError as error:
        terminal.show_line(f"{error.filename or 'standard output'}: {error.strerror}")
    except InternalError as error:
        terminal.show_line(str(error))
        return ExitCode.INTERNAL_ERROR
    except KeyboardInterrupt as interruption:
        terminal.show_line("\n".join(["interrupted", *getattr(interruption, "__notes__", ())]))
        return ExitCode.INTERRUPTED
    return ExitCode.BAD_INPUT
