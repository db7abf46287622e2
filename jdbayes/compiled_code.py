"""Compiling, and keeping a long-lived process from crashing under the code that it has compiled.

Each compiled kernel takes a few memory mappings, and each new model about 3,000. Linux allows a
process 65,530 by default, and XLA crashes when it is refused one.
"""

import gc
import threading
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import jax

MAPPINGS, LIMIT = Path("/proc/self/maps"), Path("/proc/sys/vm/max_map_count")
# The rest is for the programs that are being compiled.
USABLE_SHARE = 0.75

COMPILER_OPTIONS = {
    # YNNPACK doubles the speed of matrix products, but its other fusions leak on a single CPU.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    "xla_cpu_prefer_vector_width": 512,
    # These compile a tenth sooner, and the kernels are too simple to run any slower for it.
    "xla_backend_optimization_level": 1,
    "xla_llvm_disable_expensive_passes": True,
    # Chains already fill the cores, so splitting small kernels over threads only costs time.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_multi_thread_eigen": False,
}

# Threads that trace at once race for JAX's caches. Who wins changes the program's roundoff, and
# then a seed would not give the same draws in every process.
_TRACING = threading.RLock()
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


def compiled(function: Callable[..., Any], *static: str, tiny: bool = False) -> Any:
    """`jax.jit` for an outermost function, with the arguments named in `static` held static.

    Work on `tiny` arrays is not worth the time that optimising it takes.
    """
    options = COMPILER_OPTIONS | ({"xla_backend_optimization_level": 0} if tiny else {})

    @wraps(function)
    def traced_alone(*arguments: Any, **keywords: Any) -> Any:
        with _TRACING:
            make_room()
            return function(*arguments, **keywords)

    return jax.jit(traced_alone, static_argnames=static, compiler_options=options)
