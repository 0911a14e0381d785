"""Each buffer is one of wgpu's own, so it must not use up anything that is scarce."""


def test_tens_of_thousands_of_live_buffers(open_device, run_python):
    open_device("wgpu")
    output = run_python("""
        import numpy as np, scry

        device = scry.device("wgpu")
        buffers = [device.empty(1, np.uint32) for _ in range(40_000)]
        buffers[-1].fill(7)
        print(buffers[-1].download())
    """)
    assert output == "[7]\n"
