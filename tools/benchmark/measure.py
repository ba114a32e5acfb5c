"""Runs one workload under one runner, and times it again for each line that it reads."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import gc
import json
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import plsim
from tools import workloads
from tools.benchmark import long_runs

_TURN_SECONDS = 0.08
# Until the threads of whoever had the last turn have stopped spinning.
_SETTLING_SECONDS = 0.03


def _build(name: str) -> workloads.Call:
    """`name` is a workload, or a function that builds one with its sizes: "small_steps:100"."""
    name, *sizes = name.split(":")
    if not sizes:
        return workloads.WORKLOADS[name](True)
    build: Callable[..., workloads.Call] = getattr(long_runs, name, None) or getattr(
        workloads, name
    )
    return build(*map(int, sizes))


def _interpreter(mode: Any) -> contextlib.AbstractContextManager[Any]:
    original = pl.pallas_call
    # Newer kernels of JAX's own import it under the shorter name.
    for module in filter(None, (pl, sys.modules.get("jax.pallas"))):
        vars(module)["pallas_call"] = lambda *args, **options: original(
            *args, **options | {"interpret": mode}
        )
    return contextlib.nullcontext()


def _setting(runner: str, chip: str) -> contextlib.AbstractContextManager[Any]:
    match runner:
        case "races":
            return _interpreter(pltpu.InterpretParams(detect_races=True))
        case "interpret":
            return _interpreter(True)
        case "schedules":
            return plsim.simulate(chip, schedules=4)
        case "debug-nans":
            return plsim.simulate(chip, debug_nans=True)
        case "nan-found":
            warnings.simplefilter("ignore", plsim.KernelWarning)
            return plsim.simulate(chip, debug_nans=True, warn="non-finite")
        case "counters":
            return plsim.simulate(chip, counters=True)
        case "cpu-math":
            return plsim.simulate(chip, outer_math="cpu")
        case "h100":
            return plsim.simulate("h100")
        case _:
            return plsim.simulate(chip, check=runner != "unchecked")


def _with_numpy(name: str, call: workloads.Call) -> Callable[[], Any]:
    if name.startswith("subcore_gather"):
        return functools.partial(np.take, *map(np.asarray, call.args), axis=0)
    arrays = [np.asarray(arg).astype(np.float32) for arg in call.args]
    if name.endswith("matmul"):
        return functools.partial(np.matmul, *arrays)
    return functools.partial(np.sum, arrays[0].reshape(jax.device_count(), -1), 0)


def _seconds(run: Callable[[], Any]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(run())
    return time.perf_counter() - start


def _megabytes(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) / 1024


def _turn(run: Callable[[], Any]) -> float:
    repeats = [_seconds(run)]
    while sum(repeats) < _TURN_SECONDS:
        repeats.append(_seconds(run))
    time.sleep(_SETTLING_SECONDS)
    return statistics.median(repeats)


def _serve(name: str, runner: str) -> None:
    with _setting(runner, workloads.chip_of(name)):
        call = _build(name)
        args = jax.block_until_ready(jax.device_put(call.args))
        if runner == "nan-found":
            args = [args[0].at[..., -1, 0].set(np.inf), *args[1:]]
        run: Callable[[], Any] = functools.partial(jax.jit(call.function), *args)
        if runner == "numpy":
            run = _with_numpy(name, call)
        # What the set-up has left behind would hide what the launch adds.
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)
        before = _megabytes("VmRSS")
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        first = _seconds(run)
        added = _megabytes("VmHWM") - before
        arrays = jax.tree.leaves([args, jax.eval_shape(call.function, *args)])
        size = sum(array.size * array.dtype.itemsize for array in arrays) / 2**20
        print(json.dumps({"first": first, "added_mb": added, "arrays_mb": size}), flush=True)
        for _ in sys.stdin:
            print(_turn(run), flush=True)


if __name__ == "__main__":
    workload, runner_name, devices = sys.argv[1:]
    jax.config.update("jax_num_cpu_devices", int(devices))
    _serve(workload, runner_name)
