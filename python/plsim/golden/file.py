"""Writes the golden format, which needs no compiled part. The engine reads and verifies it."""

from __future__ import annotations

import dataclasses
import json
import os
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (it gives NumPy the names of the narrow types)
import numpy as np

from plsim import _core
from plsim.files import write_file
from plsim.simulation import DEFAULT_MAX_STEPS

FORMAT_VERSION = 1
SUFFIX = ".safetensors"

Array = np.ndarray[Any, Any]

# Not every reader of safetensors knows the other types, so they are stored as bytes.
_STORED_AS = {
    "bool": "BOOL",
    "bfloat16": "BF16",
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
}


def _compact(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


@dataclasses.dataclass(frozen=True, eq=False)
class Golden:
    """One launch. Each input and output has the launch's devices along its first axis."""

    kernel: str
    chip: str
    devices: Sequence[int]
    producer: Mapping[str, str]
    settings: Mapping[str, Any]
    fidelity: Mapping[str, Any] | None
    versions: Mapping[str, str]
    sources: Sequence[Mapping[str, Any]] = dataclasses.field(repr=False)
    ir: str = dataclasses.field(repr=False)
    inputs: Sequence[Array] = dataclasses.field(repr=False)
    outputs: Sequence[Array] = dataclasses.field(repr=False)

    def simulate_settings(self) -> dict[str, Any]:
        """The keyword arguments of `plsim.simulate` that the launch was recorded with."""
        warn = [
            rule["kind"] + "".join(f":{key}={rule[key]}" for key in ("kernel", "file") if rule[key])
            for rule in self.settings["warn"]
        ]
        known = {name: self.settings[name] for name in ("seed", "policy", "strict", "check")}
        # A file that does not say had the CPU's, but for the rounded factors of a TPU's products.
        unstated = "chip" if "tpu" in self.chip.lower() else "cpu"
        later = {"outer_math": unstated, "max_steps": DEFAULT_MAX_STEPS}
        known |= {name: self.settings.get(name, default) for name, default in later.items()}
        return {**known, "warn": warn}

    def to_bytes(self) -> bytes:
        fields: dict[str, Any] = {"format": FORMAT_VERSION, **vars(self)}
        del fields["ir"]
        tensors: dict[str, Array] = {}
        for role in ("input", "output"):
            arrays = fields[f"{role}s"]
            fields[f"{role}s"] = [{"dtype": x.dtype.name, "shape": x.shape[1:]} for x in arrays]
            tensors |= {f"{role}.{index}": array for index, array in enumerate(arrays)}
        manifest = _compact(fields)
        contents = {name: array.tobytes() for name, array in tensors.items()}
        checksum = 0
        for part in (manifest.encode(), self.ir.encode(), *contents.values()):
            checksum = zlib.crc32(part, checksum)

        metadata = {"manifest": manifest, "ir": self.ir, "crc32": f"{checksum:08x}"}
        header: dict[str, Any] = {"__metadata__": {f"plsim.{k}": v for k, v in metadata.items()}}
        # The widest elements come first, so that each tensor is aligned in a mapped file.
        order = sorted(tensors, key=lambda name: -tensors[name].itemsize)
        end = 0
        for name in order:
            start, end = end, end + len(contents[name])
            dtype = _STORED_AS.get(tensors[name].dtype.name, "U8")
            header[name] = {
                "dtype": dtype,
                "shape": tensors[name].shape,
                "data_offsets": [start, end],
            }
        text = _compact(header).encode()
        text += b" " * (-len(text) % 8)
        return b"".join([len(text).to_bytes(8, "little"), text, *(contents[n] for n in order)])

    def save(self, path: str | os.PathLike[str]) -> None:
        """A failure leaves the old file as it was."""
        write_file(Path(path), self.to_bytes())


def load(path: str | os.PathLike[str]) -> Golden:
    """Raises ValueError, which names the file, unless it is an intact golden file."""
    try:
        manifest, ir, inputs, outputs = _core.read_golden(Path(path))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    fields: dict[str, Any] = {"fidelity": None, **json.loads(manifest), "ir": ir}
    for role, contents in (("inputs", inputs), ("outputs", outputs)):
        fields[role] = [
            np.frombuffer(content, entry["dtype"]).reshape(len(fields["devices"]), *entry["shape"])
            for entry, content in zip(fields[role], contents, strict=True)
        ]
    return Golden(**{field.name: fields[field.name] for field in dataclasses.fields(Golden)})


def producer_of(path: Path) -> str:
    """The `kind` in the manifest. A plain copy of the package cannot verify the rest."""
    if _core.is_compiled:
        return load(path).producer["kind"]
    with path.open("rb") as file:
        length = min(int.from_bytes(file.read(8), "little"), path.stat().st_size)
        try:
            manifest = json.loads(file.read(length))["__metadata__"]["plsim.manifest"]
            return str(json.loads(manifest)["producer"]["kind"])
        except (ValueError, LookupError, TypeError):
            raise ValueError(f"{path}: it is not an intact golden file") from None
