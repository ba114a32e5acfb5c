"""Prints the tables of docs/performance.md: `python -m tools.benchmark [TABLE ...]`."""

from __future__ import annotations

import argparse
import dataclasses
import functools
import importlib.metadata
import json
import math
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator

from tools.benchmark.stopping import WAYS
from tools.workloads import WORKLOADS

_LIMIT_SECONDS = 100
_STEPS = "tpu_many_small_steps"
_PRODUCTION = (
    "tpu_matmul",
    "tpu_flash_attention",
    "tpu_splash_attention",
    "tpu_grouped_matmul",
    "tpu_paged_attention",
)
_LONG_ATTENTION = "flash_attention:8:8192"

Row = tuple[object, ...]


@dataclasses.dataclass(frozen=True)
class Result:
    """The times are infinite if there was no answer within the limit."""

    first: float = math.inf
    repeat: float = math.inf
    added_mb: float = math.nan
    arrays_mb: float = math.nan


@functools.cache
def _run(workload: str, runner: str = "plsim", *, devices: int = 0, threads: int = 0) -> Result:
    devices = devices or (8 if workload.endswith(("scatter", "gather")) else 1)
    command = [sys.executable, "-m", "tools.benchmark.measure", workload, runner, str(devices)]
    environment = os.environ | ({"PLSIM_THREADS": str(threads)} if threads else {})
    print(f"measuring {workload} under {runner}", file=sys.stderr)
    try:
        output = subprocess.check_output(command, env=environment, timeout=_LIMIT_SECONDS)
    except subprocess.TimeoutExpired:
        return Result()
    return Result(**json.loads(output.splitlines()[-1]))


def _number(value: float) -> str:
    if value == math.inf:
        return "no answer"
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def _times(value: float) -> str:
    return _number(value) + ("" if value == math.inf else "×")  # noqa: RUF001


def _interpreters() -> Iterator[Row]:
    yield (
        "kernel",
        "plsim, ms",
        "JAX's interpreter, races on",
        "races off",
        "`interpret=True`",
        "the same, first call",
    )
    for name in (_STEPS, *_PRODUCTION):
        own = _run(name)
        peers = (_run(name, runner).repeat for runner in ("races", "no-races", "interpret"))
        ratios = [*(peer / own.repeat for peer in peers), _run(name, "interpret").first / own.first]
        yield name, _number(1000 * own.repeat), *map(_times, ratios)
    gains = [_run(name, "races").repeat / _run(name).repeat for name in _PRODUCTION]
    yield (
        "geometric mean of the last five",
        "",
        _times(statistics.geometric_mean(gains)),
        "",
        "",
        "",
    )


def _numpy() -> Iterator[Row]:
    yield "kernel", "plsim, ms", "NumPy, ms", "plsim takes", "two threads against one"
    for name in ("tpu_matmul", "gpu_matmul", "gpu_reduce_scatter"):
        own, numpy = _run(name).repeat, _run(name, "numpy").repeat
        gain = _run(name, threads=1).repeat / _run(name, threads=2).repeat
        yield name, _number(1000 * own), _number(1000 * numpy), _times(own / numpy), _times(gain)


def _blackwell() -> Iterator[Row]:
    yield "bfloat16, 2048 cubed", "wgmma, ms", "tcgen05 takes"
    for threads in (1, 2):
        old, new = (_run(f"{x}_matmul:2048", threads=threads).repeat for x in ("wgmma", "tcgen05"))
        yield f"host threads: {threads}", _number(1000 * old), _times(new / old)


def _sparse_core() -> Iterator[Row]:
    yield "gather, rows of 512 bytes", "plsim, ms", "against NumPy's `take`", "memory added, MB"
    for rows in (100_000, 1_000_000):
        own, numpy = (_run(f"subcore_gather:{rows}", x, devices=1) for x in ("plsim", "numpy"))
        cost = _times(own.repeat / numpy.repeat)
        yield f"{rows:,}", _number(1000 * own.repeat), cost, round(own.added_mb)


def _checks() -> Iterator[Row]:
    yield "kernel", "plsim, ms", "against `check=False`", "arrays, MB", "memory added, MB"
    for name in (*WORKLOADS, _LONG_ATTENTION):
        own = _run(name)
        cost = _times(own.repeat / _run(name, "unchecked").repeat)
        yield name, _number(1000 * own.repeat), cost, round(own.arrays_mb), round(own.added_mb)


def _growth() -> Iterator[Row]:
    yield "from", "to", "work", "time", "memory added"
    scatter, more_steps = "gpu_reduce_scatter", _run("small_steps:20480")
    for before, after, work, small, large in (
        ("2,048 small steps", "20,480", 10, _run(_STEPS), more_steps),
        ("20,480 small steps", "204,800", 10, more_steps, _run("small_steps:204800")),
        (
            "flash attention, 4 heads",
            "40",
            10,
            _run(_PRODUCTION[1]),
            _run("flash_attention:40:1024"),
        ),
        ("reduce-scatter, 8 devices", "64", 8, _run(scatter), _run(scatter, devices=64)),
    ):
        time, memory = large.repeat / small.repeat, large.added_mb / small.added_mb
        yield before, after, *map(_times, (work, time, memory))


def _long_runs() -> Iterator[Row]:
    yield "what", "from", "to", "time", "memory added, MB"
    for what, workload, runner, size in (
        ("launches", "launches:{}", "plsim", 100_000),
        ("signals, and then as many waits", "signals:{}", "plsim", 100_000),
        ("pairs of launches that pass a semaphore on", "split_copies:{}", "plsim", 4000),
        ("pages of an int4 cache, of which one is written", "page_writes:{}:4", "plsim", 100),
        ("the same in int8, with four schedules", "page_writes:{}:8", "schedules", 100),
    ):
        small, large = (_run(workload.format(each), runner) for each in (size, 10 * size))
        memory = f"{small.added_mb:.0f} to {large.added_mb:.0f}"
        yield what, f"{size:,}", f"{10 * size:,}", _times(large.repeat / small.repeat), memory


def _stopping() -> Iterator[Row]:
    yield "signal", "the block ends after, ms"
    for way in WAYS:
        command = [sys.executable, "-m", "tools.benchmark.stopping", way]
        yield way, _number(1000 * float(subprocess.check_output(command, timeout=_LIMIT_SECONDS)))


def _outside() -> Iterator[Row]:
    yield "float32, 2048 by 2048", '`outer_math="cpu"`, ms', "as a tpu-v5e", "as an h100"
    for name in ("product", "softmax"):
        cpu, *chips = (_run(f"outer_{name}:2048", x).repeat for x in ("cpu-math", "plsim", "h100"))
        yield name, _number(1000 * cpu), *(_times(chip / cpu) for chip in chips)


_TABLES = {
    "interpreters": _interpreters,
    "numpy": _numpy,
    "blackwell": _blackwell,
    "sparsecore": _sparse_core,
    "checks": _checks,
    "growth": _growth,
    "long-runs": _long_runs,
    "stopping": _stopping,
    "outside": _outside,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.benchmark", description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"of: {', '.join(_TABLES)}")
    names = parser.parse_args().tables or list(_TABLES)
    if unknown := set(names) - set(_TABLES):
        parser.error(f"there is no table {unknown.pop()!r}")
    print(f"JAX {importlib.metadata.version('jax')}, {len(os.sched_getaffinity(0))} processors")
    for name in names:
        header, *rows = _TABLES[name]()
        print()
        for row in (header, ["---"] * len(header), *rows):
            print("|", " | ".join(map(str, row)), "|", flush=True)


if __name__ == "__main__":
    main()
