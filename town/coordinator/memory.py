"""The daemon's memory. Neither Python nor glibc hands what is freed back to the system unasked."""

import ctypes
import gc
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_libc = ctypes.CDLL(None)
_is_glibc = hasattr(_libc, "malloc_trim")


def tune_for_serving() -> None:
    """For a process that does nothing else, once it has started."""
    gc.freeze()
    # Left alone, glibc learns from each snapshot to keep ever larger blocks in heaps that never shrink.
    if _is_glibc:
        _libc.mallopt(_M_MMAP_THRESHOLD, 1 << 20)
        _libc.mallopt(_M_TRIM_THRESHOLD, 8 << 20)


def give_back() -> None:
    # One surviving object pins a whole arena: a name in the method cache, or an entry of the free lists,
    # which a full collection empties.
    if sys.version_info >= (3, 13):
        sys._clear_internal_caches()
    else:
        sys._clear_type_cache()
    gc.collect()
    if _is_glibc:
        _libc.malloc_trim(0)
