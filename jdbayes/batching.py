"""Spreading work over cores, draws and blocks of rows."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from jdbayes.compiled_code import compiled
from jdbayes.numerics import Floats, pad_to, round_up

LARGEST_BLOCK = 1024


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
