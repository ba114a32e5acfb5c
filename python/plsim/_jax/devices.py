"""Makes every way to ask about the chip answer for the simulated one."""

from __future__ import annotations

import sys
from contextlib import ExitStack
from typing import Any

import jax

from plsim import _core
from plsim._jax import platforms, topology
from plsim._jax.patching import set_attribute
from plsim._jax.private import mesh_lib, tpu_info, xla_client


def pretend(patches: ExitStack, chip: _core.Chip) -> None:
    # Asking starts the backend, after which a script could not choose its number of devices.
    if jax.config.jax_platforms != "cpu" and jax.default_backend() != "cpu":
        raise ValueError("plsim simulates on JAX's CPU devices: set JAX_PLATFORMS=cpu")
    facts: dict[str, Any] = {
        "device_kind": chip.device_kind,
        "platform": platforms.name_of(chip),
        "core_count": chip.cores,
        "slice_index": 0,
    }
    if chip.is_tpu:
        facts["num_cores"] = chip.cores
        set_attribute(patches, tpu_info, "get_device_kind", lambda: chip.device_kind)
        set_attribute(patches, tpu_info, "get_num_device_cores", lambda: chip.cores)
        topology.pretend(patches, chip)
    else:
        facts["compute_capability"] = capability = f"{chip.generation}.0"
        facts["shared_memory_per_block_optin"] = chip.smem_bytes
        set_attribute(patches, mesh_lib.AbstractDevice, "compute_capability", capability)
        if gpu_info := sys.modules.get("jax._src.gpu_info"):
            set_attribute(patches, gpu_info, "_get_device", lambda: jax.devices()[0])
    for name, value in facts.items():
        set_attribute(patches, xla_client.Device, name, value)
    _pretend_abstract_devices(patches, chip)
    platforms.pretend(patches, chip)


def _pretend_abstract_devices(patches: ExitStack, chip: _core.Chip) -> None:
    """Meshes are cached and outlive the block, so they store the CPU and only read as the chip."""
    cls = mesh_lib.AbstractDevice
    slots = {name: vars(cls)[name] for name in ("device_kind", "num_cores", "platform")}

    def is_cpu(device: Any) -> bool:
        return bool(slots["device_kind"].__get__(device) == "cpu")

    def disguise(name: str, shown: Any, stored: Any) -> property:
        def read(device: Any) -> Any:
            return shown if is_cpu(device) else slots[name].__get__(device)

        def write(device: Any, value: Any) -> None:
            simulated = value == chip.device_kind if name == "device_kind" else is_cpu(device)
            slots[name].__set__(device, stored if simulated else value)

        return property(read, write)

    def stored_hash(device: Any) -> int:
        return hash(tuple(slot.__get__(device) for slot in slots.values()))

    set_attribute(patches, cls, "device_kind", disguise("device_kind", chip.device_kind, "cpu"))
    set_attribute(patches, cls, "num_cores", disguise("num_cores", chip.cores, None))
    # JAX lowers for an abstract mesh's platform, and that must stay the CPU.
    set_attribute(patches, cls, "platform", disguise("platform", "cpu", "cpu"))
    set_attribute(patches, cls, "__hash__", stored_hash)
