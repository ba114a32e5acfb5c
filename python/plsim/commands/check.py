"""`plsim check`."""

from __future__ import annotations

import argparse
from pathlib import Path

from plsim import _core
from plsim.commands import comparisons, flags
from plsim.commands.script import Script


def declare(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    check = commands.add_parser(
        "check",
        help="simulate the launches of golden files again, and compare",
        usage="plsim check [options] DIR_OR_FILE ...\n"
        "       plsim check [options] DIR --script script.py [ARGS ...]",
        epilog=comparisons.EXIT_CODES,
        allow_abbrev=False,
    )
    check.add_argument("paths", nargs="+", type=Path, metavar="DIR_OR_FILE")
    check.add_argument("--chip", help="simulate this one instead of each file's")
    check.add_argument(
        "--warn",
        dest="plsim_warn",
        action="append",
        metavar="RULE",
        help="make a kind of finding a warning, as in plsim run",
    )
    comparisons.declare_rules(check)
    check.add_argument(
        "--devices", type=flags._devices, metavar="N", help="for --script (default: as recorded)"
    )
    comparisons.declare_selection(check)
    check.add_argument(
        "--script",
        nargs=argparse.REMAINDER,
        help="compare the folder with what this script launches today; give it last",
    )
    check.set_defaults(main=main)


def _check_script(args: argparse.Namespace, report: comparisons.Report) -> int:
    from plsim.golden import backends, folders, load
    from plsim.golden.recording import Recording

    if len(args.paths) > 1:
        raise ValueError("--script goes with one folder")
    # It is mostly added to a command that has just failed, and so at its end.
    if args.script[1:][-1:] == ["--allow-changed-kernel"] and "--" not in args.script:
        args.script, args.allow_changed_kernel = args.script[:-1], True
    script, rules = Script.given(args), comparisons.given_rules(args)
    files = folders.files_by_name(args.paths[0])
    first = load(next(iter(files.values())))
    settings = first.simulate_settings()
    settings["warn"] += rules.warn
    flags.use_cpu_devices(args.devices or 1 + max(load(x).devices[-1] for x in files.values()))
    backend = backends.backend_named("plsim", args.chip or first.chip, **settings)
    recording = Recording(args.kernel, args.limit)
    if code := comparisons.run_script(script, backend.running(recording)):
        return report.show([], code)
    left_out = comparisons.show_left_out(recording)
    return report.show(folders.compare_all(files, recording.goldens, rules), left_out)


def main(args: argparse.Namespace) -> int:
    from plsim.golden import check

    report = comparisons.Report(args.json)
    if args.script is not None:
        return _check_script(args, report)
    if (args.devices, args.kernel, args.limit) != (None, "*", None):
        raise ValueError("--devices, --kernel and --limit go with --script")
    rules = comparisons.given_rules(args)
    files = [file for path in args.paths for file in _core.golden_files_in(path)]
    return report.show(check(file, rules) for file in files)
