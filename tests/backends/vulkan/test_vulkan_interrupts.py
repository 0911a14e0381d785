"""What Ctrl-C leaves half made goes with the device, or the validation layer fails the test."""

import numpy as np
import pytest

from scry.errors import DeviceError


def test_a_half_made_batch_is_destroyed_with_the_device(open_device, monkeypatch):
    device = open_device("vulkan", limits={})
    gpu = device.__scry__.backend._gpu
    create = gpu.create

    def interrupted(kind, info):
        handle = create(kind, info)
        if kind == "Fence":
            raise KeyboardInterrupt
        return handle

    with monkeypatch.context() as patch:
        patch.setattr(gpu, "create", interrupted)
        with pytest.raises(KeyboardInterrupt):
            device.zeros(4, np.uint32)
    assert device.zeros(4, np.uint32).download().tolist() == [0] * 4
    device.close()
    with pytest.raises(DeviceError, match="closed"):
        device.synchronize()
