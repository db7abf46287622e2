"""Small numerical tools that every layer shares."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import wraps
from typing import Any

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from jdbayes.compiled_code import make_room

type Floats = NDArray[np.float64]
type Integers = NDArray[np.int64]
# An array in a pytree: NumPy's on the host, and JAX's inside compiled code.
type Leaf = Any

TINY = 1e-300
LARGEST_BLOCK = 1024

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


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def on_all_cores[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map over threads, in float64. Compiled code releases the interpreter lock."""

    @jax.enable_x64(True)  # the setting belongs to a thread
    def run(item: T) -> R:
        return jax.block_until_ready(function(item))

    with ThreadPoolExecutor(cores()) as pool:
        return list(pool.map(run, items))


def in_turns[R](sources: list[Iterator[R]], results: list[list[R]]) -> None:
    """Empty each source into its list on all cores, an item at a time, so that they stay abreast
    and Ctrl-C waits for one item at most."""
    waiting, stop = deque(zip(sources, results, strict=True)), threading.Event()

    @jax.enable_x64(True)
    def work() -> None:
        while not stop.is_set():
            try:
                source, result = waiting.popleft()
            except IndexError:
                return
            if (item := next(source, None)) is not None:
                result.append(item)
                waiting.append((source, result))

    with ThreadPoolExecutor(cores()) as pool:
        try:
            for worker in [pool.submit(work) for _ in range(cores())]:
                worker.result()
        finally:
            stop.set()


def together(function: Callable[..., Any], *arguments: Any) -> Any:
    """`jax.vmap`, except that a batch of one pays nothing for masking its loops."""
    if len(jax.tree.leaves(arguments)[0]) > 1:
        return jax.vmap(function)(*arguments)
    alone = function(*jax.tree.map(lambda leaf: leaf[0], arguments))
    return jax.tree.map(lambda leaf: leaf[None], alone)


def _batch(
    function: Callable[..., Any], abreast: bool, source: Any, draws: tuple, arguments: tuple
) -> Any:
    def one(draw: tuple[Array, ...]) -> Any:
        return function(source, draw[0], *map(jax.random.wrap_key_data, draw[1:]), *arguments)

    return jax.vmap(one)(draws) if abreast else jax.lax.map(one, draws)


_compiled_batch = compiled(_batch, "function", "abreast")


def over_draws(
    function: Callable[..., Any],
    source: Any,
    theta: Floats,
    *arguments: Any,
    batch: int = 50,
    abreast: bool = False,
    seed: Any = None,
) -> Any:
    """function(source, draw, *arguments) for draws (..., parameter), as NumPy arrays.

    With a `seed`, each draw is followed by a key of its own. A batch of draws that run `abreast` is
    vectorised, which suits long loops over small arrays.
    """
    each: list[NDArray[Any]] = [
        theta.reshape(count := math.prod(theta.shape[:-1]), theta.shape[-1])
    ]
    if seed is not None:
        each.append(np.random.default_rng(seed).integers(2**32, size=(count, 2), dtype=np.uint32))
    source, arguments = jax.device_put((source, arguments))

    def run(start: int) -> Any:
        draws = tuple(pad_to(rows[start : start + batch], batch) for rows in each)
        return _compiled_batch(function, abreast, source, draws, arguments)

    def joined(*parts: Array) -> Floats:
        values = np.concatenate([np.asarray(part) for part in parts])[:count]
        return values.reshape(theta.shape[:-1] + values.shape[1:])

    # The first batch compiles, which is not to be done twice at once.
    return jax.tree.map(joined, run(0), *on_all_cores(run, range(batch, count, batch)))


def in_blocks(function: Callable[..., Any], *rows: NDArray[Any]) -> Any:
    """function(*rows), whose results have a row each, computed on blocks of a few fixed sizes."""
    count = len(rows[0])
    size = min(round_up(count, 64), LARGEST_BLOCK)
    parts = [
        function(*(pad_to(array[start : start + size], size) for array in rows))
        for start in range(0, count, size)
    ]
    return jax.tree.map(lambda *blocks: np.concatenate(blocks)[:count], *parts)


def thinned(draws: Floats, count: int) -> Floats:
    """At most `count` rows, evenly spread over draws (chain, draw, column)."""
    flat = draws.reshape(math.prod(draws.shape[:-1]), draws.shape[-1])
    return flat[np.linspace(0, len(flat) - 1, min(count, len(flat))).astype(int)]


def round_up(count: float, least: int) -> int:
    """The first of least, 1.5 least, 2 least, 3 least, 4 least, ... that holds `count`.

    Array sizes come from this ladder so that similar data reuse compiled code.
    """
    while 1.5 * least < count:
        least *= 2
    return least if count <= least else least * 3 // 2


def round_up_finely(count: float, least: int = 16) -> int:
    """As `round_up` with eight sizes to a doubling, for arrays whose length sets the run time.

    The sizes are at `least` this far apart.
    """
    unit = max(2 ** max(int(count).bit_length() - 4, 0), least)
    return unit * max(math.ceil(count / unit), 1)


def pad_to(values: NDArray[Any], length: int, fill: float | None = None) -> NDArray[Any]:
    """Lengthen the first axis with `fill`, or by repeating the last row."""
    widths = [(0, length - len(values))] + [(0, 0)] * (values.ndim - 1)
    if fill is None:
        return np.pad(values, widths, mode="edge")
    return np.pad(values, widths, constant_values=fill)
