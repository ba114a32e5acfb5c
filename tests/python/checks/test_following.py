"""Random wrappers around a launch that leaves part of its output unwritten.

The oracle is the same wrapper in plain JAX, with NaN for what is unwritten: plsim must report an
undefined value exactly when a NaN reaches the result.
"""

import contextlib
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from kernel_helpers import assert_same_bits, like, ramp, sharded, simulated
from verdicts import simulation_of

import plsim

ROWS, WRITTEN = 8, 5


def launched(x):
    def first_rows(x, out):
        out[:WRITTEN] = x[:WRITTEN]

    return pl.pallas_call(first_rows, like(x))(x)


def copied(x):
    def copy(x, out):
        out[...] = x[...]

    return pl.pallas_call(copy, like(x))(x)


def with_nans(x):
    return x.at[WRITTEN:].set(np.nan)


def random_step(random):
    """A function of an array, an index that only the run knows, and a launch that copies."""
    row, count = int(random.integers(ROWS)), int(random.integers(1, ROWS))
    order, keep = random.integers(ROWS, size=ROWS), random.random((ROWS, 1)) < 0.6
    steps = [
        lambda x, i, copy: copy(x),
        lambda x, i, copy: x[::-1],
        lambda x, i, copy: jnp.roll(x, row, 0),
        lambda x, i, copy: x[order],
        lambda x, i, copy: jnp.where(keep, x, 1.0),
        lambda x, i, copy: jnp.tanh(x) + 1,
        lambda x, i, copy: x.T.reshape(ROWS, -1).reshape(-1, ROWS).T,
        lambda x, i, copy: x.at[row].set(0),
        lambda x, i, copy: jnp.where(x > 9, x, 0.5 * x),
        lambda x, i, copy: jnp.zeros_like(x).at[order[:4]].add(x[2:6]),
        lambda x, i, copy: pl.run_state(lambda ref: ref.set(copy(ref[...])))(x),
        lambda x, i, copy: x.at[np.unique(order)[:3]].set(2),
        lambda x, i, copy: jnp.pad(x[:count], ((0, ROWS - count), (0, 0))),
        lambda x, i, copy: jnp.concatenate([x[count:], x[:count]]),
        lambda x, i, copy: lax.dynamic_update_slice(x, jnp.ones_like(x[:2]), (i + row, 0)),
        lambda x, i, copy: jnp.tile(lax.dynamic_slice_in_dim(x, i + row - 2, 4), (2, 1)),
        lambda x, i, copy: jnp.broadcast_to(x.sum(1, keepdims=True), x.shape),
        lambda x, i, copy: lax.cond(i < row, lambda: copy(x[::-1]), lambda: x),
        lambda x, i, copy: lax.fori_loop(0, i, lambda _, x: copy(jnp.roll(x, 1, 0)), x),
        lambda x, i, copy: lax.scan(
            lambda last, rows: (copy(rows), last), jnp.zeros_like(x[:2]), x.reshape(4, 2, -1)
        )[1].reshape(x.shape),
        lambda x, i, copy: lax.scan(
            lambda _, rows: (None, copy(rows[::-1])), None, x.reshape(2, 4, -1), reverse=True
        )[1].reshape(x.shape),
        lambda x, i, copy: jax.jit(lambda x: jax.checkpoint(copy)(x[::-1]))(x),
    ]
    return steps[random.integers(len(steps))]


def on_one_device(source, wrapper):
    return lambda x: wrapper(source(x)), 1


def inside_shard_map(source, wrapper):
    return sharded(2, lambda x: wrapper(source(x))), 2


def inside_a_mesh_of_one(source, wrapper):
    return lambda x: wrapper(sharded(1, source)(x)), 1


def outside_shard_map(source, wrapper):
    def whole(x):
        everywhere = functools.partial(sharded, 2)
        halves = everywhere(source)(x).reshape(2, ROWS, -1)
        return wrapper(
            halves[1], lambda copy: lambda y: everywhere(copy)(jnp.tile(y, (2, 1)))[: len(y)]
        )

    return whole, 2


def after_collectives(source, wrapper):
    def exchanged(x):
        return lax.psum(lax.ppermute(source(x), "x", [(0, 1), (1, 0)]), "x")

    return sharded(2, lambda x: wrapper(exchanged(x))), 2


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(
    "place",
    [on_one_device, inside_shard_map, inside_a_mesh_of_one, outside_shard_map, after_collectives],
)
def test_undefined_rows_are_reported_exactly_if_they_reach_the_result(place, seed):
    random = np.random.default_rng([seed, len(place.__name__)])
    steps = [random_step(random) for _ in range(4)]
    first = int(random.integers(ROWS - 1))

    def program(source, copy):
        def wrapper(x, placed=lambda copy: copy):
            unknown = lax.optimization_barrier(jnp.int32(2))
            for step in steps:
                x = step(x, unknown, placed(copy))
            return x[first : first + 2]

        function, devices = place(source, wrapper)
        return jax.jit(function)(ramp(devices * ROWS, 128))

    expected, results = np.asarray(program(with_nans, lambda x: x)), []
    sim = simulation_of("tpu-v5e", lambda: results.append(program(launched, copied)))
    assert {each.kind for each in sim.findings} == (
        {"uninitialized"} if np.isnan(expected).any() else set()
    )
    np.testing.assert_allclose(results[0], expected, rtol=1e-5)


@pytest.mark.parametrize("rows", [WRITTEN, WRITTEN + 1])
def test_a_mesh_with_explicit_axes(rows):
    mesh = jax.make_mesh((2,), ("x",), axis_types=(jax.sharding.AxisType.Explicit,))
    split = jax.sharding.PartitionSpec(None, "x")
    call = jax.shard_map(launched, mesh=mesh, in_specs=split, out_specs=split, check_vma=False)
    x = jax.device_put(ramp(ROWS, 256), jax.sharding.NamedSharding(mesh, split))
    sim = simulation_of("tpu-v5e", lambda: jax.jit(lambda x: call(x)[:rows])(x))
    assert bool(sim.findings) == (rows > WRITTEN)


def test_a_shard_map_within_another_runs_or_is_refused():
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:4]).reshape(2, 2), ("a", "b"))

    def over(axis, function, **options):
        spec = jax.sharding.PartitionSpec(axis)
        options |= {"in_specs": spec, "out_specs": spec, "axis_names": {axis}, "check_vma": False}
        return jax.shard_map(function, **options)

    is_old, x = jax.__version_info__ < (0, 12, 2), ramp(32, 128)
    with pytest.raises(plsim.Unsupported) if is_old else contextlib.nullcontext():
        assert_same_bits(simulated("v5e", over("a", over("b", copied), mesh=mesh), x), x)
