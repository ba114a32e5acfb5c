"""What plsim finds in the kernels that ship with JAX. docs/bugs-found.md gives the verdicts."""

import functools

import jax
import numpy as np
import pytest
from jax.experimental.pallas.ops.gpu import (
    attention_mgpu,
    blackwell_matmul_mgpu,
    blackwell_ragged_dot_mgpu,
    collective_matmul_mgpu,
    hopper_matmul_mgpu,
    ragged_dot_mgpu,
)
from jax.experimental.pallas.ops.tpu import all_gather, megablox
from kernel_helpers import normal, sharded
from verdicts import assert_found, assert_silent, program, simulation_of

pytestmark = pytest.mark.filterwarnings("ignore::plsim.KernelWarning")


def halves(*shape):
    return normal(0, *shape, dtype=np.float16)


def collective_matmul(monkeypatch, *, devices, blocks, tiles):
    call = functools.partial(
        collective_matmul_mgpu.all_gather_lhs_matmul,
        axis_name="x",
        config=hopper_matmul_mgpu.TuningConfig(64, 64, 64, 2),
    )
    operands = halves(devices * tiles * 64, 128), halves(devices * 128, 128)
    launch = program(sharded(devices, call), *operands)

    def on_a_small_machine():
        with monkeypatch.context() as patch:
            # The kernel insists on every device of the process, and on a block for each SM.
            patch.setattr(jax, "device_count", lambda: devices)
            patch.setattr(jax, "local_device_count", lambda: devices)
            patch.setattr(type(jax.devices()[0]), "core_count", blocks)
            launch()

    return on_a_small_machine


def test_collective_matmul_counts_the_signals_of_a_later_round(monkeypatch):
    launch = collective_matmul(monkeypatch, devices=3, blocks=2, tiles=1)
    assert_silent(simulation_of("h100", launch, policy="lockstep"))
    assert_found(simulation_of("h100", launch, schedules=50), "race", says="`scratch_ref[")


def test_collective_matmul_refills_smem_for_a_second_tile_too_early(monkeypatch):
    launch = collective_matmul(monkeypatch, devices=2, blocks=1, tiles=2)
    assert_found(simulation_of("h100", launch), "race", says="starts a wgmma that reads")


def test_causal_attention_exits_with_loads_in_flight():
    x = halves(1, 256, 1, 64)
    config = attention_mgpu.TuningConfig(64, 64, max_concurrent_steps=2, causal=True)
    sim = simulation_of("h100", program(lambda x: attention_mgpu.attention(x, x, x, config), x))
    assert_found(sim, "barrier-misuse", says="a copy that nothing waits for", severity="warning")
    assert not sim.launches[0].errors


def test_ragged_dot_relies_on_the_wait_that_wgmma_is_said_to_imply():
    def product(rows, experts, sizes):
        blocks = {"block_m": 64, "block_n": 64, "block_k": 64, "grid_block_n": 1}
        return ragged_dot_mgpu.ragged_dot(
            rows, experts, group_sizes=sizes, max_concurrent_steps=2, **blocks
        )

    launch = program(product, halves(64, 192), halves(1, 192, 64), np.array([64], np.int32))
    assert_silent(simulation_of("h100", launch))
    assert_found(simulation_of("h100", launch, strict=True), "race", says="wgmma")


def test_tpu_all_gather_relies_on_the_order_of_remote_dmas():
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:4]), ("x",))
    gather = functools.partial(all_gather.all_gather, mesh=mesh, axis_name="x")
    launch = program(gather, normal(0, 64, 128))
    assert_silent(simulation_of("tpu-v5e", launch, schedules=8))
    assert_found(simulation_of("tpu-v5e", launch, schedules=8, strict=True), "race")


def test_grouped_matmul_leaves_the_rows_of_no_group_unwritten():
    sizes = np.array([100], np.int32)
    launch = program(megablox.gmm, normal(0, 128, 128), normal(1, 1, 128, 128), sizes)
    assert_found(simulation_of("tpu-v5e", launch), "uninitialized", says="`out[100:128, 0:128]`")
    sim = simulation_of("tpu-v5e", launch, warn="uninitialized:file=megablox/gmm.py")
    assert not sim.launches[0].errors


@pytest.mark.parametrize("tiles", [2, 3])
def test_blackwell_ragged_dot_races_from_a_pairs_third_tile(tiles):
    minor = blackwell_matmul_mgpu.MatmulDimension.N
    config = blackwell_ragged_dot_mgpu.TuningConfig(
        128, 128, 64, 2, collective=True, grid_tile_width=1, grid_minor_dim=minor
    )
    call = functools.partial(blackwell_ragged_dot_mgpu.ragged_dot_kernel, config=config)
    rows = 256 * (74 * (tiles - 1) + 1)  # for 74 pairs
    launch = program(call, halves(rows, 64), halves(1, 64, 256), np.int32([rows]))
    sim = simulation_of("b200", launch)
    if tiles == 3:
        assert_found(sim, "race", says="acc_tmem")
    else:
        assert not sim.launches[0].errors
