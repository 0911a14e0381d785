"""Images at their edges: of a cube, of a format's range, and of what a sampler is asked."""

import itertools

import image_models as models
import numpy as np
import pytest
from test_image_shaders import FILTERED, HEAD, colours, read

import scry


def stored(values, format):
    """What an image of this format holds after a shader has stored each row of `values`."""
    prefix = models.prefix(format)
    kernel = scry.Kernel(f"""{HEAD}
        layout(binding = 0) readonly buffer Values {{ {prefix}vec4 values[]; }};
        layout(binding = 1) uniform writeonly {prefix}image2D target;
        void main() {{
            int i = int(gl_GlobalInvocationID.x);
            if (i < values.length()) imageStore(target, ivec2(i, 0), values[i]);
        }}""")
    target = scry.empty_image((1, len(values)), format)
    kernel.dispatch(len(values), values, target)
    return target.download()[0]


@pytest.mark.parametrize("format", ["rgba8unorm", "rgba8snorm", "rgba16unorm", "rgba8unorm-srgb"])
def test_a_stored_float_is_clamped_and_rounded(device, format):
    values = np.float32([*np.linspace(-1.2, 1.2, 996), -1e30, 1e30, 1e-3, 2e-3]).reshape(-1, 4)
    found = stored(values, format)
    expected = np.clip(values.astype(float), -("snorm" in format), 1)
    if "srgb" in format:
        x = expected[:, :3]
        expected[:, :3] = np.where(x <= 0.0031308, 12.92 * x, 1.055 * x ** (1 / 2.4) - 0.055)
    # Vulkan lets a driver take either neighbour.
    slack = 0.51 if device.info.backend in ("cpu", "interpreter", "cuda") else 1
    np.testing.assert_allclose(found, expected * np.iinfo(found.dtype).max, atol=slack, rtol=0)


def test_emulated_stores_keep_what_a_format_can_hold(open_device):
    """Vulkan leaves most of these to the driver."""
    with open_device("cpu"):
        odd = np.float32([[np.nan, np.inf, -np.inf, -0.0]])
        assert stored(odd, "rgba8unorm").tolist() == [[0, 255, 0, 0]]
        assert stored(odd, "rgba8snorm").tolist() == [[0, 127, -127, 0]]
        np.testing.assert_array_equal(stored(odd, "rg11b10ufloat"), [[np.nan, np.inf, 0]])
        np.testing.assert_array_equal(stored(odd, "rgb9e5ufloat"), [[0, 65408, 0]])
        wide = np.int32([[-200, 200, -5, 2**31 - 1]])
        assert stored(wide, "rgba8sint").tolist() == [[-128, 127, -5, 127]]
        assert stored(wide.view(np.uint32), "rgb10a2uint").tolist() == [[1023, 200, 1023, 3]]

        values = np.float32(2 ** np.random.default_rng(0).uniform(-26, 17, (4000, 4)))
        colour, mantissas = values[:, :3].astype(float), np.array([6, 6, 5])
        step = 2 ** (np.maximum(np.floor(np.log2(colour)), -14) - mantissas)
        nearest = np.minimum(np.rint(colour / step) * step, (2 - 2.0**-mantissas) * 2**15)
        np.testing.assert_array_equal(stored(values, "rg11b10ufloat"), nearest)
        colour = np.minimum(colour, 65408)
        largest = colour.max(axis=1, keepdims=True)
        step = 2 ** (np.maximum(np.floor(np.log2(largest)), -16) - 8)
        step *= 1 + (np.floor(largest / step + 0.5) == 512)
        nearest = np.floor(colour / step + 0.5) * step
        np.testing.assert_array_equal(stored(values, "rgb9e5ufloat"), nearest)


def on_cube(face, s, t):
    """The point of the cube from -1 to 1 that has these coordinates on a face."""
    return [(1, -t, -s), (-1, -t, s), (s, 1, t), (s, -1, -t), (s, -t, 1), (-s, -t, -1)][face]


def sample_cube(texels, directions):
    """A texel off an edge is the nearest one in space on another face."""
    size = texels.shape[1]
    places = list(itertools.product(range(6), range(size), range(size)))
    middle = lambda index: (2 * index + 1) / size - 1  # noqa: E731
    centres = np.array([on_cube(face, middle(x), middle(y)) for face, y, x in places])
    results = []
    for face, point in zip(*models.cube_point(directions), strict=True):
        first, fraction = np.divmod(point * size - 0.5, 1)
        result = 0
        for corner in itertools.product((0, 1), repeat=2):
            wanted = first + corner
            off = ((wanted < 0) | (wanted >= size)).sum()
            distance = np.linalg.norm(centres - on_cube(face, *middle(wanted)), axis=1)
            order = [places[at] for at in distance.argsort() if off != 1 or places[at][0] != face]
            if off == 2:  # Off a corner: the mean of the three texels there.
                vertex = on_cube(face, *np.sign(middle(wanted)))
                order = [places[at] for at in np.linalg.norm(centres - vertex, axis=1).argsort()]
            texel = np.mean([texels[at] for at in order[: 3 if off == 2 else 1]], axis=0)
            result = result + np.where(corner, fraction, 1 - fraction).prod() * texel
        results.append(result)
    return np.array(results)


@pytest.mark.parametrize("size", [1, 3])
def test_every_edge_and_corner_of_a_cube_is_seamless(device, size):
    texels = colours(6, size, size)
    directions = np.random.default_rng(3).normal(size=(400, 3)).astype(np.float32)
    if device.info.backend in ("vulkan", "wgpu"):  # A driver may treat corners in its own way.
        points = models.cube_point(directions)[1]
        directions = directions[(np.abs(points - 0.5) <= 0.5 - 0.5 / size).any(axis=1)]
        directions = np.r_[directions, np.float32([[1, 0, 0]])]
    found = read("samplerCube", "texture(t, p.xyz)", scry.image(texels, kind="cube"), directions)
    np.testing.assert_allclose(found, sample_cube(texels, directions), **FILTERED)


def test_gradients_choose_a_level_of_a_cube_or_a_volume(device):
    def numbered(size, kind):
        image = scry.empty_image(size, "r16float", kind=kind, levels=4)
        for level in range(4):
            image.level(level).fill(level)
        return image, scry.Sampler(level_filter="nearest")

    steps = [(0.5,), (2,), (4,), (99,)]  # In texels.
    sample = "textureGrad(t, vec3(0, -2, 0), vec3(0, 0, p.x / 4), vec3(0))"
    found = read("samplerCube", sample, numbered((6, 16, 16), "cube"), steps)
    assert found[:, 0].tolist() == [0, 1, 2, 3]
    sample = "textureGrad(t, vec3(0.9), vec3(0), vec3(0, 0, p.x / 16))"
    found = read("sampler3D", sample, numbered((16, 2, 5), "3d"), steps)
    assert found[:, 0].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("address", ["clamp", "mirror", "border"])
def test_gathers_and_offsets_under_each_address_mode(device, address):
    data, texels = models.random_texels("rgba8unorm", (3, 8))
    sampler = scry.Sampler(address=address, border=(1, 1, 1, 1))
    pair, points = (scry.image(data), sampler), models.safe_points((3, 8))
    offsets = [(-8, 7), (0, 0), (3, -2), (1, 5)]
    listed = ", ".join(f"ivec2{offset}" for offset in offsets)
    singles = [models.gather(texels, points, sampler, 1, offset)[:, 3] for offset in offsets]
    for expression, expected in {
        "textureGather(t, p.xy, 3)": models.gather(texels, points, sampler, 3),
        f"textureGatherOffsets(t, p.xy, ivec2[]({listed}), 1)": np.stack(singles, 1),
        "textureOffset(t, p.xy, ivec2(-8, 7))": models.sample(texels, points, sampler, (-8, 7)),
    }.items():
        found = read("sampler2D", expression, pair, points)
        np.testing.assert_allclose(found, expected, err_msg=expression, **FILTERED)


def test_each_comparison_is_gathered(device):
    depths = np.float32([[0.25, 0.5], [0.75, 0.5]])
    image, gathered = scry.image(depths, "depth32float"), depths.ravel()[[2, 3, 1, 0]]
    for compare, passes in {
        "never": np.zeros(4),
        "equal": gathered == 0.5,
        "less-equal": gathered >= 0.5,
        "greater": gathered < 0.5,
        "not-equal": gathered != 0.5,
        "always": np.ones(4),
    }.items():
        pair = image, scry.Sampler(compare=compare)
        found = read("sampler2DShadow", "textureGather(t, p.xy, 0.5)", pair, [(0.5, 0.5)])
        np.testing.assert_array_equal(found[0], passes, compare)


def test_points_far_outside_are_safe(device):
    texels, far = colours(3, 4), [(-1e4, -1e4), (1e4, 1e4), (1e30, -1e30), (np.nan, np.inf)]
    for address in ("repeat", "mirror", "clamp"):
        pair = scry.image(texels), scry.Sampler(address=address)
        found = read("sampler2D", "texture(t, p.xy)", pair, far)
    np.testing.assert_allclose(found[:2], [texels[0, 0], texels[-1, -1]], **FILTERED)


def test_invocations_pass_texels_across_a_barrier(device):
    kernel = scry.Kernel(f"""{HEAD} layout(binding = 0, r32i) uniform coherent iimage2D t;
        void main() {{
            int x = int(gl_LocalInvocationID.x);
            imageStore(t, ivec2(x, 0), ivec4(x * x));
            memoryBarrierImage(); barrier();
            imageStore(t, ivec2(x, 1), imageLoad(t, ivec2(15 - x, 0)));
        }}""")
    texels = np.zeros((2, 16), np.int32)
    kernel.dispatch(16, texels)
    assert texels[1].tolist() == [(15 - x) ** 2 for x in range(16)]
