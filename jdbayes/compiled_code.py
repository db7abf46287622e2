"""Keeping a long-lived process from crashing under the code that it has compiled.

Each compiled kernel takes a few memory mappings, and each new model about 3,000. Linux allows a
process 65,530 by default, and XLA crashes when it is refused one.
"""

import gc
from pathlib import Path

import jax

MAPPINGS, LIMIT = Path("/proc/self/maps"), Path("/proc/sys/vm/max_map_count")
# The rest is for the programs that are being compiled.
USABLE_SHARE = 0.75

_held_after_clearing = 0


def mappings() -> int:
    return MAPPINGS.read_bytes().count(b"\n")


def make_room() -> None:
    """Drop JAX's caches if most of the mappings that they could take are taken."""
    global _held_after_clearing
    if not LIMIT.exists():
        return
    room = int(LIMIT.read_text()) - _held_after_clearing
    if mappings() - _held_after_clearing > USABLE_SHARE * room:
        jax.clear_caches()
        gc.collect()
        _held_after_clearing = mappings()
