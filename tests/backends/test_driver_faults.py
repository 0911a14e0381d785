"""Opening a driver that is known to give wrong answers says so, once."""

import pytest


@pytest.mark.parametrize(("mesa", "warnings"), [("22.3.6", 1), ("26.2.3", 0)])
def test_old_lavapipe_is_warned_of(run_python, mesa, warnings):
    said = run_python(f"""
        import dataclasses, logging, sys
        import scry._backends

        logging.basicConfig(stream=sys.stdout)
        driver = scry._backends.driver("interpreter")
        (info,) = driver.probe("interpreter")
        info = dataclasses.replace(info, name="llvmpipe", driver="llvmpipe Mesa {mesa}")
        driver.probe = lambda name: [info]
        for _ in range(2):
            scry.device("interpreter", limits={{}}).close()
    """)
    assert said.count("silently ends loops") == warnings
