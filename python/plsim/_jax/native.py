"""Lets JAX run kernels itself, on an accelerator or on its interpreters, and captures each launch.

Nothing here needs plsim's compiled part.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, cast

import jax
from jax.experimental.pallas import tpu as pltpu

from plsim._jax import capture, devices, executions, ffi_call, launches, names, wrapped_names
from plsim._jax.private import callback, gpu_interpreter, gpu_interpreter_params, mlir
from plsim.errors import Unsupported

if TYPE_CHECKING:
    from plsim._core import Chip

Lower = Callable[[Callable[..., Any], Any, tuple[Any, ...], dict[str, Any]], Any]


@dataclasses.dataclass(frozen=True)
class Accelerator:
    """As much of a chip as the front ends ask about, and the software that drives it."""

    name: str
    is_tpu: bool
    smem_bytes: int
    runtime: str

    @classmethod
    def attached(cls) -> Accelerator:
        platform = jax.default_backend()
        if platform not in ("tpu", "gpu"):
            raise ValueError(f"there is no accelerator here: JAX's devices are '{platform}'")
        device, is_tpu = jax.devices()[0], platform == "tpu"
        smem_bytes = 0 if is_tpu else device.shared_memory_per_block_optin
        return cls(device.device_kind, is_tpu, smem_bytes, device.client.platform_version)


class _OnCallingThread:
    def before_launch(self) -> None:
        pass

    def seeking(self, nans: bool, infinities: bool) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def attend(self, work: Callable[[], Any], has_collectives: Callable[[], bool]) -> Any:
        return work()


def _compiled(
    jax_rule: Callable[..., Any], ctx: Any, args: tuple[Any, ...], params: dict[str, Any]
) -> Any:
    alone = ctx.replace(tokens_in=mlir.TokenSet(), tokens_out=None)
    return jax_rule(alone, *args, **{**params, "interpret": False})


def _interpreted(
    chip: Chip,
    jax_rule: Callable[..., Any],
    ctx: Any,
    args: tuple[Any, ...],
    params: dict[str, Any],
) -> Any:
    # The interpreters order their callbacks by an effect of their own, which borrows our token.
    effect = callback._OrderedIOEffect
    token = ctx.tokens_in.get(ffi_call.LAUNCH_EFFECT)
    inner = ctx.replace(tokens_in=mlir.TokenSet({effect: token}), tokens_out=None)
    mode = pltpu.InterpretParams() if chip.is_tpu else gpu_interpreter_params.InterpretGPUParams()
    try:
        results = jax_rule(inner, *args, **{**params, "interpret": mode})
    except Exception as error:
        reason = f"{type(error).__name__}: {error}".splitlines()[0]
        raise Unsupported(f"JAX's interpreter cannot run this kernel ({reason})") from error
    capture.pass_on(ctx, inner.tokens_out.get(effect))
    return results


def _lower(
    chip: Chip, lower: Lower, jax_rule: Callable[..., Any], ctx: Any, *args: Any, **params: Any
) -> Any:
    try:
        kernel = launches.translate(chip, jax_rule, ctx, args, params)
    except Unsupported as error:  # time on the accelerator is too dear to stop the script for it
        results = lower(jax_rule, ctx, args, params)
        capture.attach_excuse(ctx, str(error))
    else:
        results = lower(jax_rule, ctx, args, params)
        capture.attach(chip, ctx, kernel, args, results)
    return results


@contextlib.contextmanager
def _running(key: str, chip: Chip, lower: Lower) -> Iterator[None]:
    with contextlib.ExitStack() as patches:
        launches.take_over(patches, key, functools.partial(_lower, chip, lower))
        executions.attend(patches, _OnCallingThread())
        names.keep(patches)
        wrapped_names.keep(patches)
        patches.callback(executions.wait_for_launches)
        yield
        jax.effects_barrier()  # raises if a launch has failed


def on_accelerator(chip: Accelerator) -> contextlib.AbstractContextManager[None]:
    return _running("hardware", cast("Chip", chip), _compiled)


@contextlib.contextmanager
def on_interpreter(chip: Chip) -> Iterator[None]:
    with contextlib.ExitStack() as patches:
        devices.pretend(patches, chip)
        patches.callback(pltpu.reset_tpu_interpret_mode_state)  # a failed launch leaves some
        patches.callback(gpu_interpreter.reset_gpu_interpret_mode_state)
        with _running(f"interpreter for {chip.name}", chip, functools.partial(_interpreted, chip)):
            yield
