"""`plsim diff`."""

from __future__ import annotations

import argparse
from pathlib import Path

from plsim import comparing
from plsim.commands import comparisons, flags
from plsim.commands.script import Script


def _declare_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--against", metavar="BACKEND", help="interpreter, tpu, gpu or hardware")
    parser.add_argument("--chip", help="such as tpu-v5e or h100")
    comparisons.declare_rules(parser)
    flags.add_flags(parser.add_argument, "--")


def declare(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    diff = commands.add_parser(
        "diff",
        help="compare two recordings, or plsim with another backend",
        usage="plsim diff [options] EXPECTED ACTUAL\n"
        "       plsim diff --against BACKEND [--chip CHIP] [options] script.py [ARGS ...]",
        epilog=comparisons.EXIT_CODES,
        allow_abbrev=False,
    )
    _declare_options(diff)
    Script.declare(diff)
    diff.set_defaults(main=main)


def _diff_backends(args: argparse.Namespace) -> int:
    from plsim.golden.recording import Recording

    script, rules, recording = Script.given(args), comparisons.given_rules(args), Recording()
    report = comparisons.Report(args.json)
    comparisons.prepare_devices(args.against, args.plsim_devices)
    settings = flags.given_settings(args)
    for block in comparing.blocks_against(args.against, args.chip, settings, recording):
        if code := comparisons.run_script(script, block):
            break
    left_out = comparisons.show_left_out(recording)
    return report.show(comparing.check_recorded(recording, rules), code or left_out)


def _diff_files(args: argparse.Namespace) -> int:
    from plsim.golden import compare, folders

    # Only a script's own options need protecting, so those after the two paths count too.
    parser = argparse.ArgumentParser(prog="plsim diff", allow_abbrev=False)
    _declare_options(parser)
    parser.add_argument("paths", nargs="*", type=Path)
    parser.parse_intermixed_args(args.script, args)
    if len(args.paths) != 2 or args.against:
        raise ValueError("diff takes two files or folders, or else --against and then a script")
    expected, actual = args.paths
    for path in args.paths:
        path.stat()
    rules, report = comparisons.given_rules(args), comparisons.Report(args.json)
    if not expected.is_dir() and not actual.is_dir():
        return report.show([compare(expected, actual, rules)])
    return report.show(
        folders.compare_all(folders.files_by_name(expected), folders.files_by_name(actual), rules)
    )


def main(args: argparse.Namespace) -> int:
    return _diff_backends(args) if args.against else _diff_files(args)
