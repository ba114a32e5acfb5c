"""Takes over the primitives that launch kernels."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import jax

from plsim import _core, explain
from plsim._jax import capture, ffi_call, platforms, tpu
from plsim._jax.gpu import launch as gpu
from plsim._jax.patching import set_attribute, set_item
from plsim._jax.private import (
    compiler,
    core,
    gpu_core,
    ir,
    mlir,
    mpmd,
    pallas_call,
    pallas_core,
    pxla,
)
from plsim.errors import InternalError, Unsupported

# Part of all JAX's cache keys, so nothing traced for one chip is reused for another, or outside.
_chip_in_cache_keys = jax.make_user_context()


def intercept(
    patches: ExitStack, chip: _core.Chip, cache_key: str, before_launch: Callable[[], None]
) -> None:
    if jax.__version_info__ < (0, 12, 2):  # jaxlib 0.10.2 crashes as it serialises a launch
        set_attribute(patches, compiler, "_cache_write", lambda *args, **options: None)
    take_over(patches, cache_key, functools.partial(_lower, chip, before_launch))


def take_over(patches: ExitStack, cache_key: str, lower: Callable[..., Any]) -> None:
    """Orders all launches, and has `lower` lower them. It gets JAX's own rule first."""
    _chip_in_cache_keys.set_global(cache_key)
    patches.callback(_chip_in_cache_keys.set_global, None)
    tpu.CUSTOM_CALL.install(patches)
    gpu.MODULE_LOWERING.install(patches)
    _supply_missing_tokens(patches)
    _pass_tokens_around_dropped_branches(patches)
    _pass_tokens_to_compiled_functions(patches)
    _give_tokens_no_memory_kind(patches)
    launchers = [pallas_call.pallas_call_p, mpmd.mpmd_map_p]
    for primitive in launchers:
        entry = mlir._lowerings[primitive]
        rule = functools.partial(lower, entry.rule)
        set_item(patches, mlir._lowerings, primitive, type(entry)(rule, entry.inline))
    # Where core_map is a primitive, it becomes an mpmd_map before it is lowered.
    if core_map := getattr(pallas_core, "core_map_p", None):
        launchers.append(core_map)
    for primitive in launchers:
        set_attribute(patches, primitive, "abstract_eval", _with_effect(primitive.abstract_eval))
        typecheck = _with_effect(core.custom_typechecks[primitive])
        set_item(patches, core.custom_typechecks, primitive, typecheck)


def _supply_missing_tokens(patches: ExitStack) -> None:
    """A lowering rule may launch a kernel, as Pallas's PRNGs do, in a program that has no token."""
    get = mlir.TokenSet.get

    def get_or_create(tokens: Any, effect: Any) -> Any:
        missing = effect is ffi_call.LAUNCH_EFFECT and effect not in tokens.effects()
        return mlir.create_token() if missing else get(tokens, effect)

    def subset(tokens: Any, effects: Any) -> Any:
        return mlir.TokenSet({effect: get_or_create(tokens, effect) for effect in effects})

    set_attribute(patches, mlir.TokenSet, "get", get_or_create)
    set_attribute(patches, mlir.TokenSet, "subset", subset)


def _pass_tokens_around_dropped_branches(patches: ExitStack) -> None:
    """`lax.platform_dependent` loses the token if only another platform's branch has a launch."""
    entry = mlir._lowerings[jax.lax.cond_p]

    def rule(ctx: Any, *args: Any, **params: Any) -> Any:
        results = entry.rule(ctx, *args, **params)
        if params.get("branches_platforms") and ctx.tokens_out is not None:
            ctx.tokens_out = ctx.tokens_in.update_tokens(ctx.tokens_out)
        return results

    set_item(patches, mlir._lowerings, jax.lax.cond_p, type(entry)(rule, entry.inline))


def _pass_tokens_to_compiled_functions(patches: ExitStack) -> None:
    """From its second call on, a function compiled ahead of time would be given no token."""
    create = pxla.MeshExecutable.create_cpp_call

    def fast_path(executable: Any, *args: Any) -> Any:
        has_token = ffi_call.LAUNCH_EFFECT in getattr(executable.unsafe_call, "ordered_effects", ())
        return None if has_token else create(executable, *args)

    set_attribute(patches, pxla.MeshExecutable, "create_cpp_call", fast_path)


def _give_tokens_no_memory_kind(patches: ExitStack) -> None:
    """JAX forgets the tokens when it lists the memory kinds of a program's results."""
    lower = mlir.lower_jaxpr_to_fun

    def wrapper(ctx: Any, name: str, jaxpr: Any, effects: Any, *args: Any, **options: Any) -> Any:
        if (kinds := options.get("propagated_out_mem_kinds")) and len(kinds) == len(
            jaxpr.out_avals
        ):
            options["propagated_out_mem_kinds"] = (None,) * len(effects) + tuple(kinds)
        return lower(ctx, name, jaxpr, effects, *args, **options)

    set_attribute(patches, mlir, "lower_jaxpr_to_fun", wrapper)


def _with_effect(abstract_eval: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(*avals: Any, **params: Any) -> Any:
        outputs, effects = abstract_eval(*avals, **{**params, "interpret": False})
        meshes = params.get("meshes", [params.get("mesh")])
        if isinstance(meshes[0], gpu_core.WarpMesh):  # a part of a kernel, not a launch
            return outputs, effects
        return outputs, {*effects, ffi_call.LAUNCH_EFFECT}

    return wrapper


class _BackendFor:
    """Without a backend of its platform, JAX lowers for export, which allows less."""

    def __init__(self, platform: str, backend: Any) -> None:
        self.platform = platform
        self._backend = backend

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)


@contextlib.contextmanager
def _rehearsal(ctx: Any, platform: str) -> Iterator[Any]:
    """A context in which JAX lowers for `platform`, into a block that is then thrown away."""
    module = ctx.module_context
    backend = _BackendFor(platform, module.get_backend())
    scratch = ir.Module.create()
    with ExitStack() as patches, ir.InsertionPoint(scratch.body):
        set_attribute(patches, module, "platforms", (platform,))
        set_attribute(patches, module, "backend", backend)
        try:
            yield ctx.replace(tokens_in=mlir.TokenSet(), platforms=None)
        finally:
            for op in reversed(list(scratch.body)):
                op.erase()


def _lower(
    chip: _core.Chip,
    before_launch: Callable[[], None],
    jax_rule: Callable[..., Any],
    ctx: Any,
    *args: Any,
    **params: Any,
) -> Any:
    before_launch()
    if tuple(ctx.module_context.platforms) != ("cpu",):
        raise Unsupported(
            "inside plsim.simulate, kernels can be lowered only for the simulated devices"
        )
    if any(isinstance(getattr(arg, "type", None), ir.MemRefType) for arg in args):
        raise Unsupported("plsim has no model of a pinned buffer as a kernel's operand")
    kernel = translate(chip, jax_rule, ctx, args, params)
    results = ffi_call.emit(chip, ctx, kernel, args)
    capture.attach(chip, ctx, kernel, args, results)
    return results


def translate(
    chip: _core.Chip, jax_rule: Callable[..., Any], ctx: Any, args: Any, params: dict[str, Any]
) -> ffi_call.Kernel:
    """JAX's own lowering runs first, so that its refusals are the ones a user of the chip gets."""
    front_end = tpu.TpuFrontEnd(ctx, params) if chip.is_tpu else gpu.GpuFrontEnd(chip, ctx, params)
    try:
        with _rehearsal(ctx, platforms.lowering_name_of(chip)) as rehearsed, front_end.listening():
            jax_rule(rehearsed, *args, **{**params, "interpret": False})
    except Unsupported:
        raise
    except Exception as error:
        error.add_note(
            f"plsim: JAX refuses to lower this kernel for {chip.name}, "
            "as it would with the real chip."
        )
        if note := explain.note_for(error):
            error.add_note(note)
        raise
    try:
        return front_end.kernel()
    except (Unsupported, ValueError, RecursionError):
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise InternalError(
            _core.internal_error("a kernel that JAX accepts", cause) if _core.is_compiled else cause
        ) from error
