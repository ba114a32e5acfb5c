"""Writing files so that a failure loses nothing."""

import os
import secrets
import shutil
from pathlib import Path


def write_file(path: Path, content: bytes) -> None:
    """Leaves the old file as it was unless the new one is complete."""
    if path.exists() and not path.is_file():  # a device or a pipe must never be replaced
        path.write_bytes(content)
        return
    target = path.resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)
