"""The versions of plsim, and of the JAX that it knows."""

import functools
import warnings

# A plain copy of the package has no metadata to ask. A test holds this to pyproject.toml.
VERSION = "0.1.0"
NEWEST_JAX = (0, 12, 2)


@functools.cache
def _newer_jax_notices() -> list[str]:
    import jax

    if jax.__version_info__ <= NEWEST_JAX:
        return []
    known = ".".join(map(str, NEWEST_JAX))
    return [
        f"plsim {VERSION} knows JAX up to {known}, and this is JAX {jax.__version__}: where its "
        f"lowering has changed, results may differ from the chip's. Upgrade plsim, or pin "
        f"jax=={known}"
    ]


def take_newer_jax_notice() -> str | None:
    """What to tell a user whose JAX is newer than plsim knows. A process gets it once."""
    notices = _newer_jax_notices()
    return notices.pop() if notices else None


def warn_of_newer_jax() -> None:
    if notice := take_newer_jax_notice():
        warnings.warn(notice, stacklevel=3)
