"""Makes the CPU backend go by the chip's platform.

JAX's own machinery must go on seeing the CPU, since it compiles for it. All other code sees the
chip, and that includes JAX's test utilities and the kernels that it ships.
"""

from __future__ import annotations

import sys
import types
from contextlib import ExitStack
from typing import Any

from plsim import _core
from plsim._jax.patching import set_attribute
from plsim._jax.private import compiler, conditionals, lib, xla_bridge, xla_client

_CUDA_VERSION = 13000
_CUDA_VERSIONS = types.SimpleNamespace(
    cuda_runtime_get_version=lambda: _CUDA_VERSION,
    cuda_runtime_build_version=lambda: _CUDA_VERSION,
    cuda_driver_get_version=lambda: _CUDA_VERSION,
    cuda_supports_multicast=lambda device: True,
)
_TPU_OPTIONS = ("xla_tpu_", "xla_jf_", "xla_mosaic_", "xla_sc_", "xla_msa_", "xla_enable_async_")
# These only pass a question on, so it is their caller who asks.
_GO_BETWEENS = ("default_backend", "platform_dependent", "reraise_with_filtered_traceback")


def name_of(chip: _core.Chip) -> str:
    return "tpu" if chip.is_tpu else "gpu"


def lowering_name_of(chip: _core.Chip) -> str:
    return "tpu" if chip.is_tpu else "cuda"


def pretend(patches: ExitStack, chip: _core.Chip) -> None:
    _pretend_backend(patches, chip)
    _take_the_chips_branches(patches, lowering_name_of(chip))
    if chip.is_tpu:
        _ignore_tpu_options(patches)
    else:
        _pretend_cuda(patches)


def _is_machinery(module: str) -> bool:
    return module.startswith("jax._src.") and not module.endswith("test_util")


def _machinery_asks() -> bool:
    """Whether JAX's machinery called the function that calls this."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_code.co_name in _GO_BETWEENS:
        if not _is_machinery(frame.f_globals.get("__name__", "")):
            break
        frame = frame.f_back
    return _is_machinery(frame.f_globals.get("__name__", ""))


def _pretend_backend(patches: ExitStack, chip: _core.Chip) -> None:
    def disguise(name: str, shown: str) -> None:
        real = vars(xla_client.Client)[name]

        def read(client: Any) -> Any:
            return real.__get__(client) if _machinery_asks() else shown

        set_attribute(patches, xla_client.Client, name, property(read))

    runtime = chip.device_kind if chip.is_tpu else f"cuda {_CUDA_VERSION}"
    disguise("platform", name_of(chip))
    disguise("platform_version", f"plsim\n{runtime}")
    find = xla_bridge._get_backend_uncached

    def find_by_the_chips_names(platform: Any = None) -> Any:
        platform = platform or xla_bridge._PLATFORM_NAME.value
        return find("cpu" if platform in (name_of(chip), lowering_name_of(chip)) else platform)

    set_attribute(patches, xla_bridge, "_get_backend_uncached", find_by_the_chips_names)
    patches.callback(xla_bridge.get_backend.cache_clear)


def _take_the_chips_branches(patches: ExitStack, platform: str) -> None:
    """In `lax.platform_dependent`, the CPU takes the chip's branch in place of its own."""
    bind, switch = conditionals.platform_index_p.bind, conditionals._switch_internal

    def relabelled(branches: Any) -> Any:
        def relabel(names: tuple[str, ...]) -> tuple[str, ...]:
            others = tuple("host" if name == "cpu" else name for name in names)
            return (*others, "cpu") if platform in names else others

        return tuple(names and relabel(names) for names in branches)

    def index(*, platforms: Any) -> Any:
        return bind(platforms=platforms if _machinery_asks() else relabelled(platforms))

    def switch_by_platform(*args: Any, branches_platforms: Any, **options: Any) -> Any:
        if branches_platforms and not _machinery_asks():
            branches_platforms = relabelled(branches_platforms)
        return switch(*args, branches_platforms=branches_platforms, **options)

    set_attribute(patches, conditionals.platform_index_p, "bind", index)
    set_attribute(patches, conditionals, "_switch_internal", switch_by_platform)


def _pretend_cuda(patches: ExitStack) -> None:
    def replace(old: Any, new: Any) -> None:
        # A module keeps the value that it saw when it was imported, inside the block or outside.
        for name, module in list(sys.modules.items()):
            sees_the_chip = module is lib or not _is_machinery(name)
            if name.startswith("jax.") and vars(module).get("cuda_versions", ...) is old:
                vars(module)["cuda_versions"] = new if sees_the_chip else real

    real = lib.cuda_versions
    replace(real, _CUDA_VERSIONS)
    patches.callback(replace, _CUDA_VERSIONS, real)


def _ignore_tpu_options(patches: ExitStack) -> None:
    """The CPU's compiler refuses the `compiler_options` that it does not know."""
    original = compiler.get_compile_options

    def get_options(*args: Any, env_options_overrides: Any = None, **options: Any) -> Any:
        given = (env_options_overrides or {}).items()
        known = {name: value for name, value in given if not name.startswith(_TPU_OPTIONS)}
        return original(*args, env_options_overrides=known, **options)

    set_attribute(patches, compiler, "get_compile_options", get_options)
