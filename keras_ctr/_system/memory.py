"""When freed memory goes back to the system. With another C library than glibc, that is left to it."""

import ctypes
import functools
import os
import platform
from collections.abc import Callable
from typing import Any

import pyarrow as pa

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3  # from malloc.h
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


@functools.cache
def _keep_freed() -> None:
    """Lets the process keep up to 256 MB that it has freed, unless the user has tuned `malloc`.

    glibc would hand a step's buffers back to the system, and the page faults of the next step cost a quarter of it.
    """
    tuned = any(name.startswith(("MALLOC_TRIM", "MALLOC_TOP", "MALLOC_MMAP", "GLIBC_TUNABLES")) for name in os.environ)
    if _GLIBC and not tuned:
        for option, megabytes in {_TRIM_THRESHOLD: 256, _TOP_PAD: 64, _MMAP_THRESHOLD: 32}.items():
            _GLIBC.mallopt(option, megabytes << 20)


def release() -> None:
    """Hands back all that has been freed."""
    pa.default_memory_pool().release_unused()
    if _GLIBC:
        _GLIBC.malloc_trim(0)


def managed(step: Callable[..., Any]) -> Callable[..., Any]:
    """The first call of `step` compiles it, and leaves much behind. The later ones reuse each other's memory."""
    first = True

    def call(*arguments: Any) -> Any:
        nonlocal first
        if not first:
            return step(*arguments)
        release()
        logs, first = step(*arguments), False
        release()
        _keep_freed()
        return logs

    return call
