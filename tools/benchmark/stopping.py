"""Prints the seconds from a signal to the end of the block, for one way of being busy."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable

import jax
import numpy as np

import plsim
from tools.benchmark import long_runs
from tools.workloads import Call


def _on_both(call: Call) -> Call:
    mesh, whole = jax.sharding.Mesh(np.array(jax.devices()), ("x",)), jax.sharding.PartitionSpec()
    mapped = jax.shard_map(
        call.function, mesh=mesh, in_specs=whole, out_specs=whole, check_vma=False
    )
    return Call(mapped, call.args)


def _stop(build: Callable[[], Call], number: int) -> None:
    sent = []

    def send() -> None:
        sent.append(time.perf_counter())
        os.kill(os.getpid(), number)

    with contextlib.suppress(KeyboardInterrupt, TimeoutError), plsim.simulate("v5e"):
        call = build()
        compiled = jax.jit(call.function).lower(*call.args).compile()
        threading.Timer(0.5, send).start()
        np.asarray(compiled(*call.args))
    print(time.perf_counter() - sent[0], flush=True)


def _time_out(*_: object) -> None:
    raise TimeoutError


def _long_launch() -> Call:
    return long_runs.signals(10**8)


async def _in_a_task() -> None:
    _stop(_long_launch, signal.SIGINT)


WAYS: dict[str, Callable[[], None]] = {
    "an alarm in a long launch": lambda: _stop(_long_launch, signal.SIGALRM),
    "Ctrl-C under asyncio": lambda: asyncio.run(_in_a_task()),
    "Ctrl-C in a loop of sharded launches": lambda: _stop(
        lambda: _on_both(long_runs.launches(10**9)), signal.SIGINT
    ),
}

if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", 2)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGALRM, _time_out)
    with contextlib.suppress(KeyboardInterrupt):
        WAYS[sys.argv[1]]()
