from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable

from .._connection import log


class Crew:
    """Up to `size` threads that exist only while there are tasks.

    ThreadPoolExecutor will not do: it takes no tasks once the program exits, which is when jobs may need cancelling.
    """

    def __init__(self, name: str, size: int) -> None:
        self._name = name
        self._size = size
        self._tasks: deque[Callable[[], object]] = deque()
        self._threads: set[threading.Thread] = set()
        self._changed = threading.Condition()

    def run(self, task: Callable[[], object], *, first: bool = False) -> None:
        with self._changed:
            self._tasks.insert(0 if first else len(self._tasks), task)
            if len(self._threads) >= self._size:
                return
            thread = threading.Thread(target=self._work, name=self._name, daemon=True)
            try:
                thread.start()
            except RuntimeError:
                # Some releases of Python 3.12 start no thread while the program exits.
                pass
            else:
                self._threads.add(thread)
                return
        self._work()

    def join(self, timeout: float | None = None) -> bool:
        """Whether all tasks have been done. A task that calls this does not wait for itself."""
        with self._changed:
            return self._changed.wait_for(lambda: self._threads <= {threading.current_thread()}, timeout)

    def _work(self) -> None:
        while True:
            with self._changed:
                if not self._tasks:
                    self._threads.discard(threading.current_thread())
                    self._changed.notify_all()
                    return
                task = self._tasks.popleft()
            try:
                task()
            except BaseException:
                log.exception("A task of %s failed.", self._name)
