"""`plsim diff`."""

from __future__ import annotations

import argparse
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from plsim.commands import comparisons, diff_runs, flags
from plsim.commands.script import Script
from plsim.golden import Verdict


def _declare_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--against", metavar="OTHER", help="interpreter, tpu, gpu or hardware; a chip; or seed=N"
    )
    parser.add_argument("--chip", help="such as tpu-v5e or h100")
    comparisons.declare_rules(parser)
    flags.add_flags(parser.add_argument, "--")


def declare(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    diff = commands.add_parser(
        "diff",
        help="compare two recordings, scripts, chips or seeds, or plsim with another backend",
        usage="plsim diff [options] EXPECTED ACTUAL\n"
        "       plsim diff --chip CHIP [options] OLD.py NEW.py\n"
        "       plsim diff --against OTHER [--chip CHIP] [options] script.py [ARGS ...]",
        epilog=comparisons.EXIT_CODES,
        allow_abbrev=False,
    )
    _declare_options(diff)
    Script.declare(diff)
    diff.set_defaults(main=main)


def _diff_backends(args: argparse.Namespace) -> int:
    from plsim.golden.differential import blocks_against, check_recorded
    from plsim.golden.recording import Recording

    script, rules, recording = Script.given(args), comparisons.given_rules(args), Recording()
    report = comparisons.Report(args.json)
    comparisons.prepare_devices(args.against, args.plsim_devices)
    settings = flags.given_settings(args)
    for block in blocks_against(args.against, args.chip, settings, recording):
        if code := comparisons.run_script(script, block):
            break
    left_out = comparisons.show_left_out(recording)
    return report.show(check_recorded(recording, rules), code or left_out)


def _diff_settings(args: argparse.Namespace, change: dict[str, Any]) -> int:
    script, settings = Script.given(args), diff_runs.settings_of(args)
    [(name, value)] = change.items()
    prefix = "seed " if name == "seed" else ""
    first = diff_runs.Side(f"{prefix}{settings.get(name, 0)}", script, settings)
    second = diff_runs.Side(f"{prefix}{value}", script, settings | change)
    return diff_runs.compare_scripts(first, second, args.plsim_devices)


def _explained(
    verdicts: Iterable[Verdict], pairs: Iterable[tuple[Path, Path] | None]
) -> Iterator[Verdict]:
    """Follows the first verdict of a difference with where the two runs part."""
    is_explained = False
    for verdict, pair in itertools.zip_longest(verdicts, pairs):
        yield verdict
        if pair and not is_explained and verdict.outcome == "differs":
            diff_runs.explain_files(*pair)
            is_explained = True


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
    if all(path.suffix.lower() == ".py" for path in args.paths):
        settings = diff_runs.settings_of(args)
        first, second = (
            diff_runs.Side(str(path), Script(path.read_bytes(), [str(path)]), settings)
            for path in args.paths
        )
        return diff_runs.compare_scripts(first, second, args.plsim_devices)
    rules, report = comparisons.given_rules(args), comparisons.Report(args.json)
    if not expected.is_dir() and not actual.is_dir():
        return report.show(_explained([compare(expected, actual, rules)], [(expected, actual)]))
    ours, theirs = folders.files_by_name(expected), folders.files_by_name(actual)
    names = folders.paired_names(ours, theirs)
    pairs = [(path, theirs[names[name]]) if name in names else None for name, path in ours.items()]
    return report.show(_explained(folders.compare_all(ours, theirs, rules), pairs))


def main(args: argparse.Namespace) -> int:
    if not args.against:
        return _diff_files(args)
    change = diff_runs.changed_setting(args.against)
    return _diff_settings(args, change) if change else _diff_backends(args)
