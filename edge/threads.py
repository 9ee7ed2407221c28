"""Working ahead of a consumer on other threads, in order and in bounded memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count, islice, takewhile
from typing import TypeVar

import cv2

T = TypeVar("T")
R = TypeVar("R")


def cores() -> int:
    return int(cv2.getNumberOfCPUs())  # which, unlike `os.cpu_count`, heeds a container's share


def mapped_ahead(work: Callable[[T], R], items: Iterable[T], most_threads: int = 8) -> Generator[R, None, None]:
    """`map`, on as many threads as this process has cores, with one item in hand for each."""
    threads = min(cores(), most_threads)
    return _in_order(work, items, threads, threads - 1)


def made_ahead(items: Generator[T, None, None], ahead: int) -> Generator[T, None, None]:
    """The same items, made on one other thread while those before them are used."""
    with closing(items), closing(_in_order(lambda _: list(islice(items, 1)), count(), 1, ahead)) as batches:
        for batch in takewhile(len, batches):
            yield batch.pop()


def _in_order(work: Callable[[T], R], items: Iterable[T], threads: int, ahead: int) -> Generator[R, None, None]:
    items = iter(items)
    with ThreadPoolExecutor(threads, "treescout") as pool:
        queue = deque(pool.submit(work, item) for item in islice(items, ahead))
        for item in items:
            queue.append(pool.submit(work, item))
            yield queue.popleft().result()
        while queue:
            yield queue.popleft().result()
