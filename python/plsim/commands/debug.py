"""`plsim debug`."""

from __future__ import annotations

import argparse
import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

from plsim import _core
from plsim.commands import ExitCode, terminal, traced_run
from plsim.commands.script import Script

_PROMPT = "(plsim) "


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


def _typed() -> Iterator[str]:
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401  (it gives `input` a history)

    last = ""
    while True:
        try:
            last = input(_PROMPT).strip() or last
            yield last
        except KeyboardInterrupt:
            print()
        except EOFError:
            print()
            return


def _commands_in(path: Path) -> list[str]:
    try:
        return path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text") from None


def main(args: argparse.Namespace) -> int:
    from plsim.debug import CommandError, Shell

    script = Script.given(args)
    is_scripted = bool(args.file or args.lines)
    given = [*(_commands_in(args.file) if args.file else ()), *args.lines]
    tracing, code = traced_run.traced(args, script)
    if not tracing.launches:
        terminal.show_line("there is nothing to debug")
        return code or ExitCode.BAD_INPUT

    is_typed = not is_scripted and sys.stdin.isatty()
    shell = Shell(tracing)
    print(*map(_core.printable, shell.greeting()), sep="\n")
    if is_typed:
        print("`continue` runs to a finding or a breakpoint, and `help` lists the commands.")
    for raw in given if is_scripted else _typed() if is_typed else sys.stdin:
        line = raw.lstrip("\N{BYTE ORDER MARK}").strip()
        if not line or line.startswith("#"):
            continue
        if not is_typed:
            print(_PROMPT + line)
        try:
            for text in shell.execute(line):
                print(_core.printable(text), flush=True)
        except CommandError as error:
            print(_core.printable(f"error: {error}"), flush=True)
            code = code if is_typed else ExitCode.BAD_INPUT
        except KeyboardInterrupt:
            if not is_typed:
                raise
            print("interrupted")
        if shell.is_over:
            break
    return code
