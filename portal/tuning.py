"""Tune the process, so that large loads are about a tenth quicker."""

import ctypes
import gc
import os
import platform
import sys

# These are glibc's numbers for the parameters of mallopt().
_TRIM_THRESHOLD = -1
_MMAP_THRESHOLD = -3
_ARENA_MAX = -8


def apply() -> None:
    """Tune the memory allocators, the garbage collector and threads. Call this before Polars is imported."""
    # A batch frees what the next one needs again. Memory that has gone back to the kernel must be zeroed first.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1,oversize_threshold:0,dirty_decay_ms:3000,muzzy_decay_ms:0")
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_TRIM_THRESHOLD, 256 << 20)
        libc.mallopt(_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_ARENA_MAX, 1)
    gc.set_threshold(100_000)  # imports and batches make many objects, and hardly any cycles
    # A thread that returns from Polars waits this long for one that is running Python.
    sys.setswitchinterval(0.0002)
