"""Puts small bugs into correct kernels, and counts what plsim finds.

python -m tools.mutate                         kernels that ship with JAX, and the examples
python -m tools.mutate --chip h100 SCRIPT...   the kernels that the scripts launch
python -m tools.mutate GOLDEN_OR_FOLDER...     recorded launches, as collect.py keeps them

The exit code is 1 if a mutant is missed. So it is if a mutant of a program loses or moves an op,
gives no error, and explanations.py does not say why.
"""

from __future__ import annotations

import argparse
import collections
from collections.abc import Iterator, Sequence
from pathlib import Path

from plsim import golden
from plsim.commands import flags
from plsim.golden.file import SUFFIX
from tools.mutate.explanations import explanation
from tools.mutate.trial import NotCorrect, Subject, verdicts
from tools.mutate.workloads import WORKLOADS, script


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("scripts", nargs="*", type=Path)
    parser.add_argument("--chip", default="tpu-v5e", help="for the scripts")
    parser.add_argument("--devices", type=int, default=4)
    parser.add_argument("-k", default="", help="only workloads whose name holds this text")
    parser.add_argument("--per-line", type=int, default=3, help="like mutants of one source line")
    parser.add_argument("--per-kernel", type=int, help="a seeded sample of so many mutants")
    args = parser.parse_args(argv)
    for path in args.scripts:
        if not path.exists():
            parser.error(f"there is no file {path}")
    if min(args.per_line, 1 if args.per_kernel is None else args.per_kernel) < 1:
        parser.error("--per-line and --per-kernel must be at least 1")
    if not args.scripts and not any(args.k in name for name in WORKLOADS):
        parser.error(f"-k fits none of {', '.join(WORKLOADS)}")
    return args


def _subjects(args: argparse.Namespace) -> Iterator[tuple[str, Subject]]:
    for name, (chip, build) in () if args.scripts else WORKLOADS.items():
        if args.k in name:
            yield name, Subject.of_program(chip, build())
    for given in args.scripts:
        for path in sorted(given.rglob(f"*{SUFFIX}")) if given.is_dir() else [given]:
            if path.suffix == SUFFIX:
                yield str(path), Subject.of_launch(golden.load(path))
            else:
                yield path.name, Subject.of_program(args.chip, script(path))


def _try_all(name: str, subject: Subject, args: argparse.Namespace) -> collections.Counter[str]:
    score: collections.Counter[str] = collections.Counter()
    for mutant, verdict in verdicts(subject, args.per_line, args.per_kernel):
        remark = ", ".join(verdict.kinds)
        is_open = not name.endswith(SUFFIX) and mutant.change not in ("swap", "shift")
        if is_open and not verdict.name.startswith("found"):
            remark = explanation(name, mutant, verdict.name) or "unexplained"
            score["unexplained"] += remark == "unexplained"
        score[verdict.name] += 1
        where = f"{Path(mutant.file).name}:{mutant.line}"
        print(
            f"{name}: {mutant.change} {mutant.op} at {where}: {verdict.name}: {remark}", flush=True
        )
    return score


def main(argv: Sequence[str] | None = None) -> int:
    args = _parse(argv)
    flags.use_cpu_devices(args.devices)
    score: collections.Counter[str] = collections.Counter()
    for name, subject in _subjects(args):
        try:
            score += _try_all(name, subject, args)
        except NotCorrect as error:
            print(f"{name} fails without a mutation:\n{error}")
            return 2
    unexplained = score.pop("unexplained", 0)
    parts = [f"{count} {verdict}" for verdict, count in score.most_common()]
    print(f"{score.total()} mutants: {', '.join([*parts, f'{unexplained} unexplained'])}")
    return 1 if unexplained or score["missed"] else 0


if __name__ == "__main__":
    raise SystemExit(main())
