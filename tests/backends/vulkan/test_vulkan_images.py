"""Which calls get the driver's own images, and that the others give the same answer."""

import numpy as np

import scry

SHRINK = scry.Kernel("""#version 450
    layout(local_size_x = 8, local_size_y = 8) in;
    layout(binding = 0) uniform samplerCube source;
    layout(binding = 1) uniform writeonly image2D target;
    void main() {
        vec2 at = (gl_GlobalInvocationID.xy + 0.5) / imageSize(target) * vec2(6.2831853, 3.1415927);
        vec3 ray = vec3(sin(at.y) * vec2(cos(at.x), sin(at.x)), cos(at.y));
        imageStore(target, ivec2(gl_GlobalInvocationID), textureLod(source, ray, 0.5));
    }""")


def panorama(device, format):
    """With the kinds of work that its dispatch took."""
    faces = np.random.default_rng(0).random((6, 8, 8, 4), np.float32)
    cube = device.image(faces, "rgba16f", kind="cube", levels=2)
    target = device.empty_image((16, 32), format)
    with scry.profile() as profile:
        SHRINK.dispatch(target.extent, cube, target)
    return target.download().astype(int), {entry.kind for entry in profile.entries} - {"upload"}


def test_emulation_agrees_with_the_driver(open_device):
    own, lesser = open_device("vulkan"), open_device("vulkan", disable=["images"])
    real, work = panorama(own, "rgba8")
    assert work == {"dispatch"}
    copied, work = panorama(own, "bgra8unorm")  # No shader can name it, so it is emulated.
    assert work == {"copy", "dispatch"}
    emulated, work = panorama(lesser, "rgba8")
    assert work == {"dispatch"}
    lesser.close()
    np.testing.assert_allclose(copied, emulated, atol=1)
    np.testing.assert_allclose(emulated, real, atol=3)
