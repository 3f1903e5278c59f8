"""Sharing work that needs no model among processes of this machine."""

import multiprocessing
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_CHUNK, _CHUNKS_EACH = 32, 8  # items that a process takes at once, and such chunks that wait for it
_work: Callable[[Any], Any]  # in a worker process


def chunked(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, size)), [])


@contextmanager
def process_pool(work: Callable[[T], R], count: int) -> Iterator[Callable[[Iterable[T]], Iterator[R]]]:
    """Gives a function that maps `work` over items in order, and holds only a few of them at a time."""
    if count == 1:
        yield partial(map, work)
        return
    with ProcessPoolExecutor(count, multiprocessing.get_context(), _take_up, (work,)) as pool:

        def mapped(items: Iterable[T]) -> Iterator[R]:
            for batch in chunked(items, count * _CHUNK * _CHUNKS_EACH):
                yield from pool.map(_do, batch, chunksize=_CHUNK)

        yield mapped


def _take_up(work: Callable[[Any], Any]) -> None:
    global _work
    _work = work


def _do(item: Any) -> Any:
    return _work(item)
