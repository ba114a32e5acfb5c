"""Drops or moves each wait, signal, fence and initialising store, and counts what plsim finds.

python -m tools.mutate                         kernels that ship with JAX, and the examples
python -m tools.mutate --chip h100 SCRIPT...   the kernels that the scripts launch

The exit code is 1 if a mutant gives no error and explanations.py does not say why.
"""

from __future__ import annotations

import argparse
import collections
from collections.abc import Sequence
from pathlib import Path

from plsim.commands import flags
from tools.mutate.explanations import explanation
from tools.mutate.trial import NotCorrect, Program, verdicts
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
    args = parser.parse_args(argv)
    for path in args.scripts:
        if not path.is_file():
            parser.error(f"there is no file {path}")
    if args.per_line < 1:
        parser.error("--per-line must be at least 1")
    if not args.scripts and not any(args.k in name for name in WORKLOADS):
        parser.error(f"-k fits none of {', '.join(WORKLOADS)}")
    return args


def _try_all(name: str, chip: str, program: Program, per_line: int) -> collections.Counter[str]:
    score: collections.Counter[str] = collections.Counter()
    for mutant, verdict in verdicts(chip, program, per_line):
        remark = ", ".join(verdict.kinds)
        if not verdict.name.startswith("found"):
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
    programs = {path.name: (args.chip, script(path)) for path in args.scripts} or {
        name: (chip, build()) for name, (chip, build) in WORKLOADS.items() if args.k in name
    }
    score: collections.Counter[str] = collections.Counter()
    for name, (chip, program) in programs.items():
        try:
            score += _try_all(name, chip, program, args.per_line)
        except NotCorrect as error:
            print(f"{name} fails without a mutation:\n{error}")
            return 2
    unexplained = score.pop("unexplained", 0)
    parts = [f"{count} {verdict}" for verdict, count in score.most_common()]
    print(f"{score.total()} mutants: {', '.join([*parts, f'{unexplained} unexplained'])}")
    return 1 if unexplained else 0


if __name__ == "__main__":
    raise SystemExit(main())
