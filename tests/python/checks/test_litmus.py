"""Litmus shapes of the PTX memory model, in Pallas. Each thread is a list of steps.

The verdicts are those published with Dat3M and NVlabs/mixedproxy for the PTX originals.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from verdicts import (
    ONES,
    SEM,
    SMEM,
    integers,
    on_blocks,
    on_threads,
    only,
    program,
    simulation_of,
    tiles,
)

pytestmark = pytest.mark.filterwarnings("ignore::plsim.KernelWarning")


class Steps:
    """Data and semaphores are numbered; on several devices, those of device 1 are meant."""

    def __init__(self, x, data, sink, semaphores, on_devices, smem=None, barrier=None):
        self.x, self.data, self.sink, self.semaphores = x, data, sink, semaphores
        self.smem, self.barrier = smem, barrier
        self.home = jnp.int32(1) if on_devices else None

    def cell(self, index):
        return (self.data if self.home is None else plgpu.remote_ref(self.data, self.home)).at[
            index
        ]

    def write(self, index=0):
        self.cell(index)[...] = self.x[...]

    def read(self, index=0):
        self.sink[...] = self.cell(index)[...]

    def signal(self, index=0):
        plgpu.semaphore_signal(self.semaphores.at[index], device_id=self.home)

    def signal_gpu(self, index=0):
        plgpu.semaphore_signal(self.semaphores.at[index], memory_scope="gpu")

    def relaxed(self, index=0):
        plgpu.semaphore_signal_parallel(
            plgpu.SemaphoreSignal(self.semaphores.at[index], device_id=self.home)
        )

    def wait(self, index=0, value=1, **options):
        plgpu.semaphore_wait(self.semaphores.at[index], value, **options)

    def wait_gpu(self, index=0):
        self.wait(index, memory_scope="gpu")

    def wait_two(self):
        self.wait(value=2)

    def turn(self):
        self.wait(decrement=False, memory_scope="gpu")

    def arrive(self):
        plgpu.barrier_arrive(self.barrier)

    def block(self):
        plgpu.barrier_wait(self.barrier)

    def multimem_write(self):
        value = plgpu.layout_cast(self.x[...], plgpu.Layout.WG_STRIDED((8, 128), vec_size=4))
        plgpu.multimem_store(value, self.data.at[0], "x")

    def alias_fence(self):
        plgpu.semaphore_signal_multicast(self.semaphores.at[1], collective_axes="x")

    def write_smem(self):
        self.smem[...] = self.x[...]

    def commit(self):
        plgpu.commit_smem()

    def tma_read(self):
        plgpu.copy_smem_to_gmem(self.smem, self.sink)
        plgpu.wait_smem_to_gmem(0)


def litmus(where, text):
    """`text` has a part for each thread, which is a block, a device or a warpgroup.

    With "x/block", two blocks on each of two devices; with "block/thread", likewise.
    """
    threads = [part.split() for part in text.split("|")]
    axes = where.split("/")
    sizes = dict.fromkeys(axes, 2) if len(axes) > 1 else {where: len(threads)}

    def kernel(x, data, sinks, *scratch):
        me = sum(lax.axis_index(axis) * 2**place for place, axis in enumerate(axes[::-1]))
        semaphores = pl.get_global(SEM((3,)))
        steps = Steps(x, data, sinks.at[me], semaphores, "x" in axes, *scratch)
        for index, thread in enumerate(threads):

            @pl.when(me == index)
            def _():
                for step in thread:
                    name, _, number = step.partition(":")
                    getattr(steps, name)(*map(int, number))

        if "x" in axes:  # device 1 must not leave before device 0 is done with its memory
            only("x", 0)(lambda: steps.signal(2))
            only("x", 1)(lambda: steps.wait(2, sizes.get("block", 1), decrement=False))

    options = {}
    if "thread" in axes:
        arrivals = max(1, text.count("arrive") // sizes.get("block", 1))
        scratch = [SMEM, plgpu.Barrier(num_arrivals=arrivals)]
        options = {"num_threads": 2, "thread_name": "thread", "scratch_types": scratch}
    call = on_blocks(sizes.get("block", 1), kernel, tiles(2), tiles(4), **options)
    return program(call, ONES, devices=sizes.get("x", 1))


CLEAN, RACE, STRICT_RACE, WARNING = "clean", "race", "race in strict mode", "warning"
# Since then, the fence of semaphore_signal_parallel comes first, and no signal is relaxed.
RELAXED_RACE = STRICT_RACE if jax.__version_info__ < (0, 12, 2) else CLEAN

SHAPES = {
    "01 message passing": ("x", "write signal | wait read", CLEAN),
    "02 gpu scope": ("block", "write signal_gpu | wait_gpu read", CLEAN),
    "03 unequal scopes": ("block", "write signal_gpu | wait read", CLEAN),
    "04 scope too narrow": ("x", "write signal | wait_gpu read", RACE),
    "05 fenced relaxed flag": ("x", "write relaxed:1 relaxed | wait read", CLEAN),
    "06 relaxed hand-off": ("x", "write relaxed | wait read", RELAXED_RACE),
    "07 release sequence": ("block", "write signal | relaxed | wait_two read", CLEAN),
    "08 release then relaxed": ("x", "write signal relaxed | wait_two read", CLEAN),
    "09 widening chain": ("x/block", "write signal_gpu:1 | wait_gpu:1 signal | wait read", CLEAN),
    "10 overwrite": ("block", "write signal | wait write signal:1 | wait:1 read", CLEAN),
    "11 two writers": ("block", "write signal | write signal | wait_two read", RACE),
    "12 plain flags": ("block", "write write:1 | read:1 signal | wait read", RACE),
    "13 store buffering": ("block", "write read:1 | write:1 read", RACE),
    "15 across a barrier": (
        "thread", "write arrive block read:1 | write:1 arrive block read", CLEAN,
    ),
    "16 arrive does not block": ("thread", "arrive write | read arrive block", RACE),
    "18 lost update": ("x", "signal | signal_gpu wait_two", WARNING),
    "19 ticket lock": ("block", "write signal_gpu | turn write signal_gpu", CLEAN),
    "19 ticket lock on two GPUs": ("x", "write signal | turn write", RACE),
    "20 mutex": ("block", "signal wait write signal | wait write signal", CLEAN),
    "20 relaxed mutex": ("block", "signal wait write relaxed | wait write relaxed", RELAXED_RACE),
    "21 grid barrier": (
        "block/thread", "write arrive | block signal | wait arrive | block read", CLEAN,
    ),
    "21 relaxed grid barrier": (
        "block/thread", "write arrive | block relaxed | wait arrive | block read", RELAXED_RACE,
    ),
    "22 alias": ("x", "multimem_write signal | wait read", STRICT_RACE),
    "23 alias fence before": ("x", "multimem_write alias_fence signal | wait read", CLEAN),
    "23 alias fence after": ("x", "multimem_write signal | wait alias_fence read", CLEAN),
    "24 no proxy fence": ("thread", "write_smem arrive | block tma_read", RACE),
    "24 proxy fence before": ("thread", "write_smem commit arrive | block tma_read", CLEAN),
    "24 proxy fence after": ("thread", "write_smem arrive | block commit tma_read", CLEAN),
}  # fmt: skip


@pytest.mark.parametrize("name", SHAPES)
def test_verdict(name):
    where, text, verdict = SHAPES[name]
    launch = litmus(where, text)
    for strict in (False, True):
        # The shapes write only a part of their outputs.
        sim = simulation_of("h100", launch, schedules="all", strict=strict, warn="uninitialized")
        found = {(f.kind, f.severity) for f in sim.findings if f.kind != "uninitialized"}
        if verdict == RACE or (verdict == STRICT_RACE and strict):
            assert ("race", "error") in found
            continue
        assert found == ({("race", "warning")} if verdict == WARNING else set())
        assert sim.launches[0].exhaustive


def test_14_store_buffering_can_read_two_stale_counts():
    def kernel(seen):
        me, flags = lax.axis_index("block"), pl.get_global(SEM((2,)))
        pl.semaphore_signal(flags.at[me])
        seen[me] = pl.semaphore_read(flags.at[1 - me])

    launch, outcomes = program(on_blocks(2, kernel, integers(2))), set()
    for seed in range(100):
        sim = simulation_of("h100", lambda: outcomes.add(tuple(np.asarray(launch()[0]))), seed=seed)
        assert not sim.findings
    assert outcomes == {(0, 0), (0, 1), (1, 0), (1, 1)}


def test_17_no_update_is_lost():
    def kernel(seen, counter):
        pl.semaphore_signal(counter, device_id=jnp.int32(1))
        only("x", 1)(lambda: pl.semaphore_wait(counter, 2, decrement=False))
        seen[0] = pl.semaphore_read(counter)

    launch, seen = program(on_threads(1, kernel, integers(1), scratch_types=[SEM]), devices=2), []
    sim = simulation_of("h100", lambda: seen.extend(launch()[0].tolist()), schedules="all")
    assert (seen, sim.findings, sim.launches[0].exhaustive) == ([0, 2], [], True)
