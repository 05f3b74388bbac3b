"""Keeps the process's size from creeping up over a day."""

import ctypes

_TRIM = getattr(ctypes.CDLL(None), "malloc_trim", None)


def return_freed_memory() -> None:
    """glibc keeps what each thread has freed, so every thread grows to its largest job."""
    if _TRIM:
        _TRIM(0)
