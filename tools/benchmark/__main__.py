"""Prints the tables of docs/performance.md: `python -m tools.benchmark [TABLE ...]`."""

from __future__ import annotations

import argparse
import importlib.metadata
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator

from tools.benchmark.rounds import (
    LIMIT_SECONDS,
    Cell,
    compare,
    milliseconds,
    number,
    ratio,
    ratios,
    times,
)
from tools.benchmark.stopping import WAYS
from tools.workloads import WORKLOADS

_KERNELS = (
    "tpu_many_small_steps",
    "tpu_matmul",
    "tpu_flash_attention",
    "tpu_splash_attention",
    "tpu_grouped_matmul",
    "tpu_paged_attention",
)

Row = tuple[object, ...]


def _cell(workload: str, runner: str = "plsim", threads: int = 0) -> Cell:
    return Cell(workload, runner, 8 if workload.endswith(("scatter", "gather")) else 1, threads)


def _interpreter() -> Iterator[Row]:
    yield "kernel", "plsim, ms", "`interpret=True` takes", "on the first call"
    gains = []
    for name in _KERNELS:
        own, peer = compare(Cell(name), Cell(name, "interpret"))
        gains.append(statistics.median(ratios(peer, own)))
        yield name, milliseconds(own), ratio(peer, own), times(peer.first / own.first)
    yield "geometric mean", "", times(statistics.geometric_mean(gains)), ""


def _checked_interpreter() -> Iterator[Row]:
    yield "kernel", "JAX's interpreter with race detection takes"
    gains = []
    for name in _KERNELS[1:]:
        own, peer = compare(Cell(name), Cell(name, "races"))
        gains.append(statistics.median(ratios(peer, own)))
        yield name, ratio(peer, own)
    yield "geometric mean", times(statistics.geometric_mean(gains))


def _numpy() -> Iterator[Row]:
    yield "kernel", "plsim, ms", "against NumPy", "one thread takes"
    for name in ("tpu_matmul", "gpu_matmul", "gpu_reduce_scatter", "subcore_gather:100000"):
        own, numpy, alone = compare(_cell(name), _cell(name, "numpy"), _cell(name, threads=1))
        yield name, milliseconds(own), ratio(own, numpy), ratio(alone, own)


def _blackwell() -> Iterator[Row]:
    yield "bfloat16, 2048 cubed", "wgmma, ms", "tcgen05 takes"
    old, new = compare(Cell("wgmma_matmul:2048"), Cell("tcgen05_matmul:2048"))
    yield "matmul", milliseconds(old), ratio(new, old)


def _checks() -> Iterator[Row]:
    yield "kernel", "plsim, ms", "against `check=False`", "arrays, MB", "memory added, MB"
    for name in WORKLOADS:
        own, unchecked = compare(_cell(name), _cell(name, "unchecked"))
        sizes = round(own.arrays_mb), round(own.added_mb)
        yield name, milliseconds(own), ratio(own, unchecked), *sizes


def _insight() -> Iterator[Row]:
    yield "flash attention with", "against a plain run"
    runners = {
        "counters": "counters or coverage",
        "debug-nans": "the search for NaNs, and none in the output",
        "nan-found": "a NaN in the output, which is followed to its op",
    }
    plain, *results = compare(*(Cell("tpu_flash_attention", x) for x in ("plsim", *runners)))
    for what, result in zip(runners.values(), results, strict=True):
        yield what, ratio(result, plain)


def _growing(what: str, sizes: tuple[int, ...], *cells: Cell) -> Iterator[Row]:
    results = compare(*cells)
    for i in range(1, len(sizes)):
        small, large = results[i - 1 : i + 1]
        memory = f"{small.added_mb:.0f} to {large.added_mb:.0f}"
        yield what, f"{sizes[i - 1]:,} to {sizes[i]:,}", ratio(large, small), memory


def _by_size(what: str, workload: str, *sizes: int, runner: str = "plsim") -> Iterator[Row]:
    return _growing(what, sizes, *(Cell(workload.format(size), runner) for size in sizes))


_GROWTH: Row = "what grows", "from, to", "time", "memory added, MB"


def _growth() -> Iterator[Row]:
    yield _GROWTH
    yield from _by_size("small steps", "small_steps:{}", 2048, 20_480, 204_800)
    yield from _by_size("heads of flash attention", "flash_attention:{}:1024", 4, 40)
    yield from _by_size("rows of a gather", "subcore_gather:{}", 100_000, 1_000_000)


def _pods() -> Iterator[Row]:
    yield _GROWTH
    yield from _by_size("blocks that poll a semaphore", "gpu_pollers:{}", 132, 1320, 13_200)
    counts = 8, 64, 256
    for what, workload in (
        ("devices that pass an array on", "ring_shift:64"),
        ("devices in a reduce-scatter", "gpu_scatter_of_rows:1024"),
    ):
        yield from _growing(what, counts, *(Cell(workload, devices=count) for count in counts))


def _long_runs() -> Iterator[Row]:
    yield _GROWTH
    yield from _by_size("launches", "launches:{}", 10_000, 100_000)
    yield from _by_size("signals, and then as many waits", "signals:{}", 100_000, 1_000_000)
    yield from _by_size("pairs of launches with one DMA", "split_copies:{}", 4000, 40_000)
    yield from _by_size("pages of an int4 cache; one is written", "page_writes:{}:4", 100, 1000)
    yield from _by_size(
        "the same in int8, 4 schedules", "page_writes:{}:8", 100, 1000, runner="schedules"
    )


def _stopping() -> Iterator[Row]:
    yield "signal", "the block ends after, ms"
    for way in WAYS:
        command = [sys.executable, "-m", "tools.benchmark.stopping", way]
        yield way, number(1000 * float(subprocess.check_output(command, timeout=LIMIT_SECONDS)))


def _outside() -> Iterator[Row]:
    yield "float32, 2048 by 2048", '`outer_math="cpu"`, ms', "as a tpu-v5e", "as an h100"
    for name in ("product", "softmax"):
        runners = "cpu-math", "plsim", "h100"
        cpu, *chips = compare(*(Cell(f"outer_{name}:2048", runner) for runner in runners))
        yield name, milliseconds(cpu), *(ratio(chip, cpu) for chip in chips)


_TABLES = {
    "interpreters": _interpreter,
    "checked-interpreter": _checked_interpreter,
    "numpy": _numpy,
    "blackwell": _blackwell,
    "checks": _checks,
    "insight": _insight,
    "growth": _growth,
    "pods": _pods,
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
