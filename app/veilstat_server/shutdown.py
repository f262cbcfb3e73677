"""Tells every part of a process that it is to stop, while uvicorn still drains its requests."""

import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

stopping = threading.Event()

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def watch_server_signals() -> None:
    """Call in a serving process, once uvicorn has set its handlers. They still run."""
    for number in _SIGNALS:
        handler = signal.getsignal(number)

        def note(*arguments: object, handler: object = handler) -> None:
            if not stopping.is_set():
                stopping.set()
            if callable(handler):
                handler(*arguments)

        signal.signal(number, note)


@contextmanager
def watching_supervisor_signals() -> Iterator[None]:
    """For the parent of several serving processes, where uvicorn runs no code of ours."""
    reader, writer = socket.socketpair()

    def watch() -> None:
        with reader:
            while numbers := reader.recv(64):
                if set(numbers).intersection(_SIGNALS):
                    stopping.set()

    threading.Thread(target=watch, name="signals", daemon=True).start()
    with writer:
        writer.setblocking(False)
        previous = signal.set_wakeup_fd(writer.fileno())
        try:
            yield
        finally:
            signal.set_wakeup_fd(previous)
