"""Times several workloads in turns, so that the load of the host meets them all alike."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import math
import os
import select
import statistics
import subprocess
import sys
import time
from typing import Any

LIMIT_SECONDS = 100
_MOST_ROUNDS, _FEWEST_ROUNDS = 15, 3
_ENOUGH_SECONDS = 8


@dataclasses.dataclass(frozen=True)
class Cell:
    workload: str
    runner: str = "plsim"
    devices: int = 1
    threads: int = 0


@dataclasses.dataclass
class Result:
    """There are no rounds if there was no answer within the limit."""

    first: float = math.inf
    added_mb: float = math.nan
    arrays_mb: float = math.nan
    rounds: list[float] = dataclasses.field(default_factory=list)  # seconds for a call


class _Worker:
    """A process of its own, since runners patch JAX and fix the number of devices."""

    def __init__(self, cell: Cell) -> None:
        print(f"measuring {cell.workload} under {cell.runner}", file=sys.stderr)
        module = ["-m", "tools.benchmark.measure"]
        self._process = subprocess.Popen(
            [sys.executable, *module, cell.workload, cell.runner, str(cell.devices)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env=os.environ | ({"PLSIM_THREADS": str(cell.threads)} if cell.threads else {}),
        )
        self.result = Result(**self._answer() or {})

    def _answer(self) -> Any:
        assert self._process.stdout is not None
        if not select.select([self._process.stdout], [], [], LIMIT_SECONDS)[0]:
            return self.close()
        return json.loads(self._process.stdout.readline())

    def take_turn(self) -> None:
        if self._process.poll() is None:
            assert self._process.stdin is not None
            self._process.stdin.write(b"\n")
            self.result.rounds += filter(None, [self._answer()])

    def close(self) -> None:
        self._process.kill()
        self._process.wait()


def compare(*cells: Cell) -> list[Result]:
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(contextlib.closing(_Worker(cell))) for cell in cells]
        start = time.monotonic()
        for number in range(_MOST_ROUNDS):
            if number >= _FEWEST_ROUNDS and time.monotonic() - start > _ENOUGH_SECONDS:
                break
            for worker in workers:
                worker.take_turn()
    return [worker.result for worker in workers]


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def _with_spread(values: list[float], unit: str = "") -> str:
    if len(values) < 2:
        return "no answer"
    low, middle, high = statistics.quantiles(values, method="inclusive")
    return f"{number(middle)}{unit} ± {(high - low) / 2 / middle:.0%}".replace("%", " %")


def milliseconds(result: Result) -> str:
    return _with_spread([1000 * seconds for seconds in result.rounds])


def ratios(result: Result, base: Result) -> list[float]:
    return [a / b for a, b in zip(result.rounds, base.rounds, strict=False)]


def times(value: float) -> str:
    return number(value) + "×"  # noqa: RUF001


def ratio(result: Result, base: Result) -> str:
    """Round by round: the median, and half the distance between the quartiles."""
    return _with_spread(ratios(result, base), "×")  # noqa: RUF001
