"""Work that runs beside a block."""

from threading import Event

import pytest

from herit import InputError, Run


def test_work_runs_beside_the_block_or_on_one_thread_before_it():
    entered = Event()
    with Run(2).meanwhile(lambda: entered.wait(60)) as done:
        entered.set()
    assert done.result()
    with Run(1).meanwhile(lambda: 3) as done:
        assert done.done() and done.result() == 3


@pytest.mark.parametrize("threads", [1, 2])
def test_an_error_in_that_work_is_raised(threads):
    def fail():
        raise InputError("bad")

    with pytest.raises(InputError, match="bad"), Run(threads).meanwhile(fail):
        pass
