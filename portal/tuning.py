"""Settings of the process that make large loads about a tenth quicker. Apply them before Polars is imported."""

import ctypes
import gc
import os
import platform
import sys

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # glibc's names for mallopt's parameters


def apply() -> None:
    # A batch frees what the next one needs again. Memory that has gone back to the kernel must be zeroed first.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1,oversize_threshold:0,dirty_decay_ms:3000,muzzy_decay_ms:0")
    if platform.libc_ver()[0] == "glibc":
        for parameter, value in {_TRIM_THRESHOLD: 256 << 20, _MMAP_THRESHOLD: 32 << 20, _ARENA_MAX: 1}.items():
            ctypes.CDLL(None).mallopt(parameter, value)
    gc.set_threshold(100_000)  # imports and batches make many objects, and hardly any cycles
    # A thread that returns from Polars waits this long for one that is running Python.
    sys.setswitchinterval(0.0002)
