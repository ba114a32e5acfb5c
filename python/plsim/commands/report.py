"""`plsim report`."""

from __future__ import annotations

import argparse

from plsim.commands import ExitCode, flags, terminal, traced_run
from plsim.commands.script import Script
from plsim.trace import Report


def declare(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    report = commands.add_parser(
        "report",
        help="write a page that shows what the kernels did",
        usage=f"plsim report [-o FILE] [options] {traced_run.USAGE}",
        epilog="the exit code is that of plsim run; the page is written for a buggy kernel too",
        allow_abbrev=False,
    )
    report.add_argument(
        "-o", "--out", default="report.html", metavar="FILE", help="default: report.html"
    )
    flags.add_why(report)
    traced_run.declare(report)
    report.set_defaults(main=main)


def main(args: argparse.Namespace) -> int:
    from plsim.debug import answers

    script = Script.given(args)
    path = script.output("-o", args.out)
    tracing, code = traced_run.traced(args, script)
    if not tracing.launches:
        terminal.show_line(f"there is nothing to show, so {args.out} was not written")
        return code or ExitCode.BAD_INPUT
    report = Report.of(tracing, answers(tracing, args.why))
    report.save(path)
    terminal.show_line("\n  ".join([f"wrote {args.out}", *report.left_out]), is_good=True)
    return code
