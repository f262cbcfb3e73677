import signal
import threading

from veilstat_server import shutdown


def test_a_supervisor_notices_a_signal_whose_handler_is_not_ours(monkeypatch):
    monkeypatch.setattr(shutdown, "stopping", threading.Event())
    with shutdown.watching_supervisor_signals():
        previous = signal.signal(signal.SIGINT, lambda *_: None)
        try:
            signal.raise_signal(signal.SIGINT)
        finally:
            signal.signal(signal.SIGINT, previous)
        assert shutdown.stopping.wait(60)
