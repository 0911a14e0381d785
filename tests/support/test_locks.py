"""A signal handler that raises, wherever it lands, leaves no lock held."""

import signal

import pytest


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
@pytest.mark.parametrize("kind", ["lock", "reentrant"])
@pytest.mark.parametrize("wrap", ["", "locks._Guarded"], ids=["as made", "guarded"])
def test_ctrl_c_leaves_a_lock_free(run_python, kind, wrap):
    run_python(f"""
        import signal
        from scry._support import locks

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        lock = {wrap}(locks.{kind}())

        def loop():
            while True:
                with lock:
                    pass

        for round in range(500):
            try:
                signal.setitimer(signal.ITIMER_REAL, 1e-4 + round * 1e-7)
                loop()
            except KeyboardInterrupt:
                pass
            try:
                lock.release()
            except RuntimeError:
                continue
            raise SystemExit("it was held")
    """)
