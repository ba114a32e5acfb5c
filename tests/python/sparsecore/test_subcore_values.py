"""What the SparseCore's ops compute, against NumPy."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc
from kernel_helpers import sharded
from subcore_helpers import (
    HAS_PUSH_STREAMS,
    LANES,
    REGISTERS,
    in_vmem,
    on_subcores,
    ramp,
    scalar_mesh,
    subcore,
    vector_mesh,
    vmem,
)

import plsim

pytestmark = pytest.mark.filterwarnings("ignore:Destination semaphore", "ignore:plsc.bitcast")
DMA, REGULAR = pltpu.SemaphoreType.DMA, pltpu.SemaphoreType.REGULAR
ROWS = 24  # of random vectors


def run(call, *args, chip="tpu-7x", **settings):
    with plsim.simulate(chip, **settings) as sim:
        out = jax.tree.map(np.asarray, jax.jit(call)(*args))
    assert sim.launches
    assert not sim.findings
    return out


def random_rows(seed, low, high):
    return np.random.default_rng(seed).integers(low, high, (ROWS, LANES), np.int32)


def by_rows(function, *args, results=1, params=REGISTERS):
    """Applies a function of vectors to each row of the arrays."""

    def body(*refs):
        *inputs, out = refs

        @pl.loop(0, ROWS)
        def _(row):
            for i, value in enumerate(jax.tree.leaves(function(*(x[row] for x in inputs)))):
                out[i, row] = value.astype(jnp.int32)

    return run(in_vmem(body, ramp(results, ROWS, LANES), params), *args)


@pytest.mark.parametrize(
    ("scan", "combine"), [(plsc.cumsum, np.add), (plsc.cummax, np.maximum)], ids=["sum", "max"]
)
def test_scans_skip_inactive_lanes(scan, combine):
    values, active = random_rows(0, -99, 99), random_rows(1, 0, 2)
    [out] = by_rows(lambda x, flags: scan(x, mask=flags > 0), values, active)
    for got, row, flags in zip(out, values, active, strict=True):
        running = combine.accumulate(row[flags > 0])
        np.testing.assert_array_equal(
            got, np.where(flags.cumsum(), running[flags.cumsum() - 1], row)
        )


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_sort_is_stable_and_puts_inactive_lanes_last(dtype, descending):
    def sort(keys, flags):
        lanes = jnp.arange(LANES)
        return plsc.sort_key_val(keys.astype(dtype), lanes, mask=flags > 0, descending=descending)

    keys, active = random_rows(2, -4, 4), random_rows(3, 0, 3)
    sorted_keys, lanes, mask = by_rows(sort, keys, active, results=3)
    order = np.argsort(np.where(active, -keys if descending else keys, 99), stable=True)
    np.testing.assert_array_equal(lanes, order)
    np.testing.assert_array_equal(sorted_keys, np.take_along_axis(keys, order, 1))
    np.testing.assert_array_equal(mask, np.take_along_axis(active > 0, order, 1))


def test_counts_of_values_and_of_masks():
    def count(x):
        popcount = plsc.all_reduce_population_count(x == 0)
        return *plsc.scan_count(x), popcount, plsc.all_reduce_ffs(x == 0)

    values = random_rows(4, 0, 12)
    counts, last, popcount, first = by_rows(count, values, results=4)
    equal = values[:, :, None] == values[:, None, :]
    np.testing.assert_array_equal(counts, np.tril(equal).sum(2))
    np.testing.assert_array_equal(last, np.triu(equal).sum(2) == 1)
    np.testing.assert_array_equal(popcount[:, 5], (values == 0).sum(1))
    np.testing.assert_array_equal(first[:, 5], np.pad(values, ((0, 0), (0, 1))).argmin(1))


def test_indexed_accesses_with_repeated_indices():
    def body(values, rows, columns, out):
        for i in range(3):
            pl.loop(0, ROWS)(
                lambda row, i=i: out.__setitem__((i, row), jnp.zeros(LANES, jnp.int32))
            )

        @pl.loop(0, ROWS)
        def _(row):
            at, mask = [rows[row], columns[row]], values[row] > 20
            plsc.store_scatter(out.at[0], at, values[row], mask=mask)
            plsc.addupdate_scatter(out.at[1], at, values[row], mask=mask)
            out[2, row] = plsc.load_gather(values, at)

    values, rows, columns = random_rows(5, 0, 99), random_rows(6, 0, 3), random_rows(7, 0, 4)
    expected = np.zeros((3, ROWS, LANES), np.int32)
    for value, row, column in zip(values.flat, rows.flat, columns.flat, strict=True):
        if value > 20:
            expected[0, row, column] = value
            expected[1, row, column] += value
    expected[2] = values[rows, columns]
    np.testing.assert_array_equal(run(in_vmem(body, expected), values, rows, columns), expected)


@pytest.mark.parametrize(
    "params", [REGISTERS, pltpu.CompilerParams()], ids=["registers", "layouts"]
)
def test_a_masked_store_compresses_and_a_masked_load_expands(params):
    if params is not REGISTERS and jax.__version_info__ < (0, 11):
        pytest.skip("JAX gives the mask another rank than the value")

    def body(x, out):
        wanted = x[0] > 6
        out[0] = out[1] = x[1]
        plsc.store_compressed(out.at[0], x[0], mask=wanted)
        plsc.addupdate_compressed(out.at[1], x[0], mask=wanted)
        out[2] = jnp.where(wanted, plsc.load_expanded(x.at[1], mask=wanted), -1)

    x = random_rows(8, 0, 12)[:2]
    kept = x[0, x[0] > 6]
    expected = np.stack([x[1], x[1], np.full(LANES, -1, np.int32)])
    expected[0, : len(kept)] = kept
    expected[1, : len(kept)] += kept
    expected[2, x[0] > 6] = x[1, : len(kept)]
    np.testing.assert_array_equal(run(in_vmem(body, expected, params), x), expected)


def test_packing_and_bitcasts_work_along_the_lanes():
    def pack(a, b):
        packed = plsc.pack(
            a.astype(jnp.float32), b.astype(jnp.float32), format=plsc.PackFormat.INTERLEAVED
        )
        whole = plsc.pack(a, b, format=plsc.PackFormat.COMPRESSED)
        return plsc.bitcast(packed, jnp.int32), plsc.unpack(
            whole, format=plsc.PackFormat.COMPRESSED
        )

    a, b = random_rows(9, -70000, 70000), random_rows(10, -999, 999)
    words, *halves = by_rows(pack, a, b, results=3)
    pairs = np.stack([a, b], -1).astype(np.float32).astype(jnp.bfloat16)
    np.testing.assert_array_equal(words, pairs.view(np.int32)[..., 0])
    np.testing.assert_array_equal(halves, np.stack([a, b]).astype(np.int16))


@pytest.mark.parametrize(("chip", "cores"), [("tpu-v5p", 4), ("tpu-v6e", 2), ("tpu-7x", 2)])
def test_every_subcore_gathers_and_scatters_its_rows(chip, cores):
    def kernel(table, ids_in, out, ids, rows):
        pltpu.sync_copy(ids_in.at[lax.axis_index(("core", "subcore"))], ids)
        pltpu.sync_copy(table.at[ids.at[0]], rows)
        pltpu.sync_copy(rows, out.at[ids.at[1]])

    random, table = np.random.default_rng(0), ramp(50, 16)
    targets = random.permutation(cores * 16 * 8).reshape(-1, 8)
    ids = np.stack([random.integers(0, 50, targets.shape), targets], 1).astype(np.int32)
    expected = np.empty((targets.size, 16), np.int32)
    expected[targets] = table[ids[:, 0]]
    mesh = functools.partial(vector_mesh, cores, 16)
    call = on_subcores(kernel, expected, vmem(ids[0]), vmem(table[:8]), mesh=mesh)
    np.testing.assert_array_equal(run(call, table, ids, chip=chip, schedules=4), expected)


def test_scatter_adds_lose_nothing_and_skip_the_ignored_offset():
    def kernel(start, ids_in, out, ids, rows, shared):
        pltpu.sync_copy((ids_in.at[subcore()], start), (ids, rows))
        pl.when(subcore() == 0)(lambda: pltpu.sync_copy(start, shared))
        plsc.subcore_barrier()
        pltpu.sync_copy(rows, shared.at[plsc.Indices(ids, ignored_value=-1)], add=True)
        plsc.subcore_barrier()
        pl.when(subcore() == 0)(lambda: pltpu.sync_copy(shared, out))

    start, ids = ramp(LANES, 8), random_rows(11, -1, 5)[:4]
    expected = start.copy()
    for row in ids:
        np.add.at(expected, row[row >= 0], start[row >= 0])
    scratch = vmem(ids[0]), vmem(start), pltpu.VMEM_SHARED(start.shape, start.dtype)
    call = on_subcores(kernel, start, *scratch, mesh=lambda: vector_mesh(1, 4))
    np.testing.assert_array_equal(run(call, start, ids, schedules=4), expected)


@pytest.mark.parametrize("policy", ["random", "earliest", "latest", "priority"])
def test_fetch_and_add_hands_out_tickets_and_can_be_polled(policy):
    def kernel(out, row, counter):
        counter[0] = 0
        plsc.subcore_barrier()
        row[...] = jnp.full(LANES, plsc.fetch_and_add(counter, 1, subcore_id=3))
        lax.while_loop(lambda n: n < 8, lambda _: plsc.fetch_and_add(counter, 0, subcore_id=3), 0)
        pltpu.sync_copy(row, out.at[subcore()])

    scratch = vmem(ramp(LANES)), pltpu.SMEM((1,), jnp.int32)
    call = on_subcores(kernel, ramp(8, LANES), *scratch, mesh=lambda: vector_mesh(1, 8))
    assert sorted(run(call, policy=policy)[:, 0]) == list(range(8))


def test_scalar_subcores_copy_between_devices_and_hand_on_to_vector_subcores():
    def send(x, out, sent, received, ready):
        core = lax.axis_index("core")
        peer = {"x": 1 - lax.axis_index("x")}
        pltpu.async_remote_copy(x.at[core], out.at[core], sent, received, device_id=peer).wait()
        pl.semaphore_signal(ready, device_id={"core": core, "subcore": 0})

    def double(x, out, sent, received, ready):
        def through(row):
            pltpu.sync_copy(out.at[lax.axis_index("core")], row)
            row[...] *= 2
            pltpu.sync_copy(row, out.at[lax.axis_index("core")])

        pl.semaphore_wait(ready)
        pl.run_scoped(through, vmem(ramp(LANES)))

    def call(x):
        scalar, vector = scalar_mesh(2), vector_mesh(2, 1)
        scratch = DMA(()) @ scalar, DMA(()) @ scalar, REGULAR(()) @ vector
        return on_subcores([send, double], x, *scratch, mesh=lambda: [scalar, vector])(x)

    x = ramp(4, LANES)
    np.testing.assert_array_equal(run(sharded(2, call), x, schedules=4), 2 * np.roll(x, 2, 0))


def test_each_subcore_awaits_its_own_dma_in_a_later_launch():
    def call(x):
        source, target = jax.new_ref(x), jax.new_ref(jnp.zeros_like(x))

        def copy(semaphore):
            core = lax.axis_index("core")
            return pltpu.make_async_copy(source.at[core], target.at[core], semaphore)

        start = pl.kernel(lambda sem: copy(sem).start(), out_type=DMA(()), mesh=scalar_mesh(2))
        semaphore = jax.new_ref(start(), memory_space=pltpu.SEMAPHORE)

        def finish():
            copy(semaphore).wait()
            core = lax.axis_index("core")
            pltpu.sync_copy(target.at[core], source.at[core])

        pl.kernel(finish, mesh=scalar_mesh(2))()
        return target[...]

    np.testing.assert_array_equal(run(call, ramp(2, 128), schedules=4), ramp(2, 128))


@pytest.mark.skipif(not HAS_PUSH_STREAMS, reason="JAX refuses both kinds of core in one launch")
@pytest.mark.parametrize("waits", [True, False])
def test_a_tensor_core_and_a_sparse_core_in_one_launch(waits):
    def fetch(x, middle, out, done):
        pltpu.sync_copy(x, middle)
        pl.semaphore_signal(done, device_id={"tensor": 0})

    def add_one(x, middle, out, done):
        def through(tile):
            pltpu.sync_copy(middle, tile)
            tile[...] += 1
            pltpu.sync_copy(tile, out)

        pl.when(waits)(lambda: pl.semaphore_wait(done))
        pl.run_scoped(through, vmem(ramp(8, 128)))

    def call(x):
        tensor = pltpu.TensorCoreMesh(axis_name="tensor", num_cores=1)
        types = jax.typeof(x), jax.typeof(x), REGULAR(()) @ tensor
        return pl.kernel([fetch, add_one], mesh=[scalar_mesh(), tensor], out_type=types)(x)[1]

    if waits:
        np.testing.assert_array_equal(run(call, ramp(8, 128), schedules=4), ramp(8, 128) + 1)
        return
    with pytest.raises(plsim.KernelError, match=r"(?s)error\[race\].*TensorCore: starts a DMA"):
        run(call, ramp(8, 128))


def test_labels_say_what_is_unknown_or_inferred():
    def body(x, out):
        out[...] = plsc.cumsum(x[...], mask=x[...] > 2) + (x[...] * 0.5).astype(jnp.int32)

    with plsim.simulate("tpu-7x") as sim:
        jax.block_until_ready(in_vmem(body, ramp(LANES))(ramp(LANES)))
    labels = {note.op: note.label for note in sim.launches[0].fidelity.notes}
    assert labels["tpu.scan"] == labels["arith.mulf"] == "assumed"


@pytest.mark.skipif(jax.__version_info__ < (0, 11), reason="JAX refuses the memory space")
def test_a_subcore_copies_from_the_host():
    def call(x):
        source = jax.new_ref(pltpu.with_memory_space_constraint(x, pl.HOST), memory_space=pl.HOST)
        target = jax.new_ref(jnp.zeros(x.shape, x.dtype))
        pl.kernel(lambda: pltpu.sync_copy(source, target), mesh=scalar_mesh())()
        return target[...]

    host = jax.sharding.SingleDeviceSharding(jax.devices()[0], memory_kind="pinned_host")
    np.testing.assert_array_equal(run(call, jax.device_put(ramp(8, 128), host)), ramp(8, 128))


@pytest.mark.parametrize("params", [REGISTERS, pltpu.CompilerParams()], ids=["rows", "tiles"])
def test_a_pipeline_may_end_with_a_part_of_a_block(params):
    def add_one(x, out):
        pl.loop(0, 128, step=LANES)(
            lambda i: out.__setitem__(pl.ds(i, LANES), x[pl.ds(i, LANES)] + 1)
        )

    def kernel(x, out):
        block = [pl.BlockSpec((128,), lambda i: (i,))]
        tiling = pltpu.Tiling.SPARSE_CORE if params is REGISTERS else None
        pltpu.emit_pipeline(add_one, grid=(8,), in_specs=block, out_specs=block, tiling=tiling)(
            x, out
        )

    x = ramp(1001)
    np.testing.assert_array_equal(run(on_subcores(kernel, x, params=params), x), x + 1)


@pytest.mark.parametrize(("is_early", "label"), [(True, "assumed"), (False, "exact")])
def test_the_label_says_when_the_order_of_copies_was_relied_on(is_early, label):
    def kernel(x, out, rows, semaphore):
        first, second = (pltpu.async_copy(x.at[i], rows.at[i], semaphore) for i in range(2))
        first.wait()
        pl.when(not is_early)(second.wait)
        rows[0] += 1
        pl.when(is_early)(second.wait)
        pltpu.sync_copy(rows, out)

    x = ramp(2, LANES)
    with plsim.simulate("tpu-7x") as sim:
        jax.block_until_ready(on_subcores(kernel, x, vmem(x), DMA)(x))
    assert sim.launches[0].fidelity.label == label
