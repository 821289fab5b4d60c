import signal
import sys
import time

import pytest

from safebench.common.processes import interrupt_on_sigterm


class CallsWhenFreed:
    def __init__(self, function):
        self.function = function

    def __del__(self):
        self.function()


def interrupt_once(*_):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise KeyboardInterrupt


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize("handler", [signal.default_int_handler, interrupt_once])
def test_a_signal_that_arrives_inside_a_finaliser_still_interrupts(handler, sent):
    before = signal.getsignal(signal.SIGTERM), sys.unraisablehook
    on_sigint = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt), interrupt_on_sigterm(handler):
        CallsWhenFreed(lambda: signal.raise_signal(sent))
        time.sleep(10)
    signal.signal(signal.SIGINT, on_sigint)
    assert (signal.getsignal(signal.SIGTERM), sys.unraisablehook) == before


def test_other_errors_in_a_finaliser_are_reported_as_before(monkeypatch):
    seen = []
    monkeypatch.setattr(sys, "unraisablehook", lambda dropped: seen.append(dropped.exc_type))
    with interrupt_on_sigterm(signal.default_int_handler):
        CallsWhenFreed(lambda: 1 / 0)
    assert seen == [ZeroDivisionError]
