"""`plsim debug`."""

from __future__ import annotations

import argparse
from pathlib import Path

from plsim.commands import ExitCode, terminal, traced_run
from plsim.commands.script import Script


def declare(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    debug = commands.add_parser(
        "debug",
        help="step through the kernels of a script or a golden file, forwards and backwards",
        usage=f"plsim debug [-c COMMAND ...] [-x FILE] [options] {traced_run.USAGE}",
        epilog="commands come from -x and -c, or else from standard input; `help` lists them",
        allow_abbrev=False,
    )
    debug.add_argument(
        "-c", dest="lines", action="append", default=[], metavar="COMMAND", help="repeatable"
    )
    debug.add_argument("-x", dest="file", type=Path, metavar="FILE", help="one command a line")
    traced_run.declare(debug)
    debug.set_defaults(main=main)


def _commands_in(path: Path) -> list[str]:
    try:
        return path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text") from None


def main(args: argparse.Namespace) -> int:
    from plsim.debug import converse

    script = Script.given(args)
    is_scripted = bool(args.file or args.lines)
    given = [*(_commands_in(args.file) if args.file else ()), *args.lines]
    tracing, code = traced_run.traced(args, script)
    if not tracing.launches:
        terminal.show_line("there is nothing to debug")
        return code or ExitCode.BAD_INPUT

    has_gone_well = converse(tracing, given if is_scripted else None)
    return code if has_gone_well else ExitCode.BAD_INPUT
