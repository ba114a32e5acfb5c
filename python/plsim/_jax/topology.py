"""Gives TPU devices their places in a slice, by which JAX and its users arrange meshes."""

from __future__ import annotations

import math
from contextlib import ExitStack
from typing import Any

import numpy as np

from plsim import _core
from plsim._jax.patching import set_attribute, set_item
from plsim._jax.private import mesh_utils, xla_client


def slice_shape(chips: int, rank: int) -> list[int]:
    """As near to a square or cube as it can be, as Cloud TPU's are: 2x4 or 2x2x4, say."""
    sides = []
    for remaining in range(rank, 0, -1):
        fitting = (side for side in range(chips, 0, -1) if side**remaining <= chips)
        sides.append(next(side for side in fitting if chips % side == 0))
        chips //= sides[-1]
    return [*sorted(sides, key=lambda side: (side == 1, side)), 1][:3]


def pretend(patches: ExitStack, chip: _core.Chip) -> None:
    def coords(device: Any) -> list[int]:
        chips = math.ceil(device.client.device_count() / chip.devices_per_chip)
        shape = slice_shape(chips, chip.torus_rank)
        place = np.unravel_index(device.id // chip.devices_per_chip, shape, order="F")
        return [int(index) for index in place]

    def core_on_chip(device: Any) -> int:
        return int(device.id % chip.devices_per_chip)

    set_attribute(patches, xla_client.Device, "coords", property(coords))
    set_attribute(patches, xla_client.Device, "core_on_chip", property(core_on_chip))
    _arrange_any_devices(patches, chip)


def _arrange_any_devices(patches: ExitStack, chip: _core.Chip) -> None:
    """JAX arranges only what a real slice can hold. Other sets of devices keep their order."""
    handlers = mesh_utils.device_kind_handler_dict
    special = handlers.get(chip.device_kind, lambda *args, **options: None)

    def arrange(shape: tuple[int, ...], devices: Any, **options: Any) -> Any:
        try:
            if (arranged := special(shape, devices, **options)) is None:
                torus = mesh_utils._get_physical_tpu_mesh(devices)
                arranged, _ = mesh_utils._create_device_mesh_for_nd_torus(
                    torus, shape, allow_split_physical_axes=True
                )
        except (AssertionError, NotImplementedError):
            return np.asarray(devices).reshape(shape)
        return arranged

    set_item(patches, handlers, chip.device_kind, arrange)
