"""Changes to JAX that an ExitStack undoes."""

from __future__ import annotations

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import ExitStack
from typing import Any

_ABSENT = object()


def set_attribute(patches: ExitStack, owner: Any, name: str, value: Any) -> None:
    # An inherited value is uncovered again by deleting ours; a slot has nothing beneath it.
    own = vars(owner) if hasattr(owner, "__dict__") else {name: getattr(owner, name)}
    before = own.get(name, _ABSENT)
    setattr(owner, name, value)
    if before is _ABSENT:
        patches.callback(delattr, owner, name)
    else:
        patches.callback(setattr, owner, name, before)


def set_item(patches: ExitStack, table: MutableMapping[Any, Any], key: Any, value: Any) -> None:
    before = table.get(key, _ABSENT)
    table[key] = value
    if before is _ABSENT:
        patches.callback(table.pop, key)
    else:
        patches.callback(table.__setitem__, key, before)


class PerThread:
    """A function of JAX's that one thread can wrap, while others lower kernels of their own."""

    def __init__(self, owner: Any, name: str) -> None:
        self._owner = owner
        self._name = name
        self._wrappers = contextvars.ContextVar[tuple[Callable[..., Any], ...]](name, default=())

    def install(self, patches: ExitStack) -> None:
        original = getattr(self._owner, self._name)

        @functools.wraps(original)
        def call(*args: Any, **kwargs: Any) -> Any:
            function = original
            for wrapper in self._wrappers.get():
                function = functools.partial(wrapper, function)
            return function(*args, **kwargs)

        set_attribute(patches, self._owner, self._name, call)

    @contextlib.contextmanager
    def through(self, wrapper: Callable[..., Any]) -> Iterator[None]:
        """This thread's calls go to `wrapper`, which gets the function first."""
        token = self._wrappers.set((*self._wrappers.get(), wrapper))
        try:
            yield
        finally:
            self._wrappers.reset(token)
