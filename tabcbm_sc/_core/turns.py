"""Let several calls take turns, so that a step which all of them reach can be done for all at once.

Each call has a thread, but only one runs at any time, and always in the same order.
"""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future
from contextvars import ContextVar, copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any

type _Work = Callable[[list[Any]], None]


class _Call:
    def __init__(self, function: Callable[[], Any]) -> None:
        self.result: Future[Any] = Future()
        self.waits_for: tuple[_Work, Any] | None = None
        self._orders: SimpleQueue[bool] = SimpleQueue()  # whether to go on
        self._pauses: SimpleQueue[None] = SimpleQueue()
        threading.Thread(target=copy_context().run, args=(self._run, function), daemon=True).start()

    def take_turn(self) -> None:
        """Run until the next shared step, or the end."""
        self.waits_for = None
        self._orders.put(True)
        self._pauses.get()

    def cancel(self) -> None:
        self._orders.put(False)

    def pause(self, work: _Work, item: object) -> None:
        self.waits_for = work, item
        self._pauses.put(None)
        self._await_turn()

    def _await_turn(self) -> None:
        if not self._orders.get():
            raise CancelledError

    def _run(self, function: Callable[[], Any]) -> None:
        _current.set(self)
        try:
            self._await_turn()
            self.result.set_result(function())
        except BaseException as error:
            self.result.set_exception(error)
        self._pauses.put(None)


_current: ContextVar[_Call | None] = ContextVar("current_call", default=None)


def is_taking_turns() -> bool:
    return _current.get() is not None


def together[Item](work: Callable[[list[Item]], None], item: Item) -> None:
    """Do the work on this item, along with those that the other calls bring to it."""
    call = _current.get()
    if call is None:
        work([item])
    else:
        call.pause(work, item)


def in_turns[Output](function: Callable[..., Output], *iterables: Iterable[object]) -> list[Output]:
    """Map the function. Inside such a call it is a plain map, so that the batch does not multiply."""
    if is_taking_turns():
        return list(map(function, *iterables))
    calls = [_Call(partial(function, *arguments)) for arguments in zip(*iterables, strict=True)]
    try:
        unfinished = calls
        while unfinished:
            items: dict[_Work, list[object]] = {}
            for call in unfinished:
                call.take_turn()
                if call.waits_for is None:
                    call.result.result()  # raises its error
                else:
                    work, item = call.waits_for
                    items.setdefault(work, []).append(item)
            for work, brought in items.items():
                work(brought)
            unfinished = [call for call in unfinished if call.waits_for is not None]
    finally:
        for call in calls:
            call.cancel()
    return [call.result.result() for call in calls]
