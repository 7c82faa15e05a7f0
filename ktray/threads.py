"""Work on several cores of one process. NumPy and torch compute without the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def ahead(work: Callable[[Job], Result], jobs: Iterable[Job], threads: int) -> Iterator[Result]:
    """Like `map`. While the caller has a result, that many threads work on as many next jobs only."""
    if not threads:
        yield from map(work, jobs)
        return
    pool, begun = ThreadPoolExecutor(threads), deque[Future[Result]]()
    try:
        for job in jobs:
            begun.append(pool.submit(work, job))
            if len(begun) > threads:
                yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
