import signal
import threading
import time

import pytest

from harness import evaluate
from metricgate.summaries import totals


def test_an_interrupt_does_not_wait_for_a_ranking_that_is_stuck(monkeypatch):
    released, gave_up = threading.Event(), threading.Event()

    def stuck(*_, **__):
        time.sleep(0.1)  # until the run is waiting
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        if not released.wait(10):
            gave_up.set()

    monkeypatch.setattr(totals, "rank", stuck)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.siginterrupt(signal.SIGINT, False)  # as Polars leaves it
    try:
        with pytest.raises(KeyboardInterrupt):
            evaluate({"y": [0, 1], "p": [0.2, 0.7]}, task="binary", truth="y", score="p")
        assert not gave_up.is_set()
    finally:
        released.set()
        signal.signal(signal.SIGINT, before)
