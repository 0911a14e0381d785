"""What shaders do with images, against NumPy's models. On Vulkan, that checks the models too."""

import functools

import image_models as models
import numpy as np
import pytest

import scry

# Hardware's weights have 8 bits, and it may filter in the format's own precision.
FILTERED = {"atol": 0.012, "rtol": 0}
HEAD = """#version 450
#extension GL_EXT_shader_image_load_formatted : require
#extension GL_EXT_samplerless_texture_functions : require
layout(local_size_x = 16) in;
"""


@functools.cache
def reader(declarations, expression, prefix=""):
    """`expression` at each of some points `p`."""
    return scry.Kernel(f"""{HEAD}
        layout(set = 1, binding = 0) readonly buffer Points {{ vec4 points[]; }};
        layout(set = 1, binding = 1) writeonly buffer Found {{ {prefix}vec4 found[]; }};
        {declarations}
        void main() {{
            uint i = gl_GlobalInvocationID.x;
            if (i >= found.length()) return;
            vec4 p = points[i];
            found[i] = {prefix}vec4({expression});
        }}""")


def read(type, expression, argument, points, prefix=""):
    kernel = reader(f"layout(binding = 0) uniform {prefix}{type} t;", expression, prefix)
    padded = np.zeros((len(points), 4), np.float32)
    padded[:, : np.shape(points)[1]] = points
    found = np.zeros((len(points), 4), {"": "f4", "u": "u4", "i": "i4"}[prefix])
    kernel.dispatch(len(points), argument, padded, found)
    return found


def colours(*size):
    return np.random.default_rng(0).random((*size, 4), np.float32)


def every_texel(*size):
    return np.indices(size).reshape(len(size), -1).T[:, ::-1]


@functools.cache
def copier(prefix):
    return scry.Kernel(f"""{HEAD}
        layout(binding = 0) uniform {prefix}texture2D source;
        layout(binding = 1) uniform writeonly {prefix}image2D target;
        layout(binding = 2) writeonly buffer Found {{ {prefix}vec4 found[][5]; }};
        void main() {{
            ivec2 at = ivec2(gl_GlobalInvocationID);
            if (at.x >= 5) return;
            imageStore(target, at, found[at.y][at.x] = texelFetch(source, at, 0));
        }}""")


def test_every_format_is_read_and_stored(device):
    # Each is a pipeline of its own, and the interpreter runs the same IR as `cpu` for less.
    for format in models.FORMATS[:: 5 if device.info.backend == "cpu" else 1]:
        (data, expected), prefix = models.random_texels(format, (3, 5)), models.prefix(format)
        target = scry.empty_image((3, 5), format)
        found = np.zeros((3, 5, 4), {"": "f4", "u": "u4", "i": "i4"}[prefix])
        copier(prefix).dispatch(target.extent, scry.image(data, format), target, found)
        tolerance = 0.004 if "srgb" in format else 1e-7  # Hardware's curve is an approximation.
        np.testing.assert_allclose(found, expected, 2e-7 * (not prefix), tolerance, err_msg=format)
        if "snorm" in format:  # The two lowest codes both mean -1.
            data = np.maximum(data, -np.iinfo(data.dtype).max)
        np.testing.assert_array_equal(target.download().reshape(data.shape), data, format)


@pytest.mark.parametrize("format", ["rgba8", "rg16f", "r32f", "r11f_g11f_b10f", "r16_snorm"])
def test_a_storage_image_is_read_and_written_in_place(device, format):
    kernel = scry.Kernel(f"""{HEAD} layout(binding = 0, {format}) uniform image2D t;
        void main() {{ ivec2 at = ivec2(gl_GlobalInvocationID) - 2;
            imageStore(t, at, imageLoad(t, at) * 0.5); }}""")
    image = scry.empty_image((3, 5), format)
    data, _ = models.random_texels(image.format, (3, 5))
    image.upload(data)
    kernel.dispatch((9, 7), image)
    halves = np.maximum(data, -32767.0) / 2 if data.dtype.kind == "i" else data / 2
    atol = 0 if data.dtype.kind == "f" else 0.6
    np.testing.assert_allclose(image.download().reshape(data.shape), halves, atol=atol)


def test_outside_an_image_a_load_gives_zero(device):
    image = scry.image(colours(4, 4) + 1, levels=2)
    outside = [(-1, 0, 0), (4, 0, 0), (0, 4, 0), (2, 0, 1), (0, 0, 2), (0, 0, -1), (2e9, 2e9, 0)]
    assert not read("texture2D", "texelFetch(t, ivec2(p), int(p.z))", image, outside)[:, :3].any()
    assert not read("image2D", "imageLoad(t, ivec2(p))", image, outside[:3])[:, :3].any()


@pytest.mark.parametrize("filter", ["nearest", "linear"])
@pytest.mark.parametrize(
    ("address", "border"),
    [
        *((mode, (0, 0, 0, 0)) for mode in ("clamp", "repeat", "mirror", "border")),
        (("border", "repeat"), (1, 1, 1, 1)),
        (("mirror", "border"), (0, 0, 0, 1)),
    ],
)
def test_sampling_follows_the_filter_and_the_address_modes(device, filter, address, border):
    texels, sampler = colours(5, 6), scry.Sampler(filter, address, border=border)
    points = models.safe_points((5, 6))
    found = read("sampler2D", "texture(t, p.xy)", (scry.image(texels), sampler), points)
    np.testing.assert_allclose(found, models.sample(texels, points, sampler), **FILTERED)


@pytest.mark.parametrize("format", ["r8unorm", "rg16float", "rgba8unorm-srgb", "rgb9e5ufloat"])
def test_formats_are_decoded_before_they_are_filtered(device, format):
    (data, texels), points = models.random_texels(format, (8, 32)), models.safe_points((8, 32))
    found = read("sampler2D", "texture(t, p.xy)", scry.image(data, format), points)
    expected = models.sample(texels, points, scry.Sampler())
    np.testing.assert_allclose(found, expected, atol=0.012 * np.abs(texels).max())


def test_integers_are_sampled_as_they_are(device):
    (data, texels), points = models.random_texels("rg16sint", (4, 3)), models.safe_points((4, 3))
    found = read("sampler2D", "texture(t, p.xy)", scry.image(data, "rg16sint"), points, "i")
    np.testing.assert_array_equal(found, models.sample(texels, points, scry.Sampler("nearest")))


@pytest.mark.parametrize(("kind", "size"), [("1d", (7,)), ("3d", (3, 4, 5))])
def test_other_dimensions_are_filtered_along_each_axis(device, kind, size):
    texels, points = colours(*size), models.safe_points(size)
    sampler = scry.Sampler(address=("repeat", "clamp", "mirror"))
    pair, at = (scry.image(texels, kind=kind), sampler), "xyz"[: len(size)]
    found = read(f"sampler{kind.upper()}", f"texture(t, p.{at})", pair, points)
    np.testing.assert_allclose(found, models.sample(texels, points, sampler), **FILTERED)


@pytest.mark.parametrize(("kind", "size"), [("1d-array", (5,)), ("2d-array", (4, 5))])
def test_a_layer_is_rounded_and_clamped_but_never_mixed(device, kind, size):
    texels, points = colours(3, *size), models.safe_points(size, 6)
    layers, at = [-2, 0.4, 0.6, 1.4, 2, 9], "xyz"[: len(size) + 1]
    image, type = scry.image(texels, kind=kind), f"sampler{len(size)}DArray"
    found = read(type, f"texture(t, p.{at})", image, np.c_[points, layers])
    for row, layer in enumerate([0, 0, 1, 1, 2, 2]):
        expected = models.sample(texels[layer], points, scry.Sampler())[row]
        np.testing.assert_allclose(found[row], expected, **FILTERED)


@pytest.mark.parametrize("kind", ["cube", "cube-array"])
def test_a_cube_is_sampled_by_direction(device, kind):
    texels, is_array = colours(12 if kind == "cube-array" else 6, 8, 8), kind == "cube-array"
    directions = np.random.default_rng(2).normal(size=(200, 3)).astype(np.float32)
    faces, points = models.cube_point(directions)
    within = (np.abs(points - 0.5) < 7 / 16).all(axis=1)
    type, at = ("samplerCubeArray", "vec4(p.xyz, 1)") if is_array else ("samplerCube", "p.xyz")
    found = read(type, f"texture(t, {at})", scry.image(texels, kind=kind), directions)
    for face in range(6):
        own = within & (faces == face)
        expected = models.sample(texels[face + 6 * is_array], points[own], scry.Sampler())
        np.testing.assert_allclose(found[own], expected, **FILTERED)


def test_a_cube_is_filtered_across_its_edges(device):
    faces = np.broadcast_to(np.float32([0, 1, 0.25, 1, 0.5, 1])[:, None, None], (6, 4, 4))
    edges = [(1, 1, 0.1), (1, 0.1, 1), (0.1, 1, 1)]
    found = read("samplerCube", "texture(t, p.xyz)", scry.image(faces, kind="cube"), edges)
    np.testing.assert_allclose(found[:, 0], [0.125, 0.25, 0.375], **FILTERED)


@pytest.mark.parametrize("level_filter", ["nearest", "linear"])
def test_levels_are_chosen_by_number_or_by_gradients(device, level_filter):
    levels = [colours(8 >> level, 16 >> level) ** (1 + level) for level in range(3)]
    image, sampler = scry.image(levels[0], levels=3), scry.Sampler(level_filter=level_filter)
    for level in (1, 2):
        image.level(level).upload(levels[level])
    points, lods = models.safe_points((8, 16), 14), np.tile([-1, 0, 0.25, 0.75, 1, 1.75, 5], 2)
    expected = models.sample_levels(levels, points, lods, sampler)
    found = read("sampler2D", "textureLod(t, p.xy, p.z)", (image, sampler), np.c_[points, lods])
    np.testing.assert_allclose(found, expected, **FILTERED)
    whole = lods == np.rint(lods)  # Between them, drivers may approximate the logarithm.
    gradients = "textureGrad(t, p.xy, vec2(exp2(p.z) / 16, 0), vec2(0, exp2(p.z) / 32))"
    found = read("sampler2D", gradients, (image, sampler), np.c_[points, lods])
    np.testing.assert_allclose(found[whole], expected[whole], **FILTERED)


def test_gathers_and_offsets(device):
    texels, sampler = colours(5, 8), scry.Sampler(address="repeat")
    pair, points = (scry.image(texels), sampler), models.safe_points((5, 8))
    for expression, expected in {
        "textureGather(t, p.xy, 2)": models.gather(texels, points, sampler, 2),
        "textureGatherOffset(t, p.xy, ivec2(p.z + 1, -2))": models.gather(
            texels, points, sampler, 0, (1, -2)
        ),
        "textureOffset(t, p.xy, ivec2(-3, 2))": models.sample(texels, points, sampler, (-3, 2)),
        "textureProj(t, vec3(2 * p.xy, 2))": models.sample(texels, points, sampler),
    }.items():
        found = read("sampler2D", expression, pair, points)
        np.testing.assert_allclose(found, expected, err_msg=expression, **FILTERED)
    found = read("sampler2D", "texelFetchOffset(t, ivec2(p), 0, ivec2(2, 1))", pair, [(1, 3)])
    np.testing.assert_array_equal(found[0], texels[4, 3])


@pytest.mark.parametrize(
    ("compare", "passes"), [("less", np.less), ("greater-equal", np.greater_equal)]
)
def test_depths_are_compared_and_then_filtered(device, compare, passes):
    depths, points = colours(4, 6)[..., :1], models.safe_points((4, 6))
    sampler = scry.Sampler(compare=compare)
    pair = scry.image(depths, "depth32float"), sampler
    found = read("sampler2DShadow", "texture(t, vec3(p.xy, 0.5))", pair, points)
    expected = models.sample(passes(0.5, depths).astype(float), points, sampler)
    np.testing.assert_allclose(found[:, :1], expected, **FILTERED)


def test_sizes_and_levels_are_those_of_the_view(device):
    image = scry.empty_image((3, 6, 20), "r8", kind="2d-array", levels=3)
    expression = "textureSize(t, int(p.x)), textureQueryLevels(t)"
    found = read("texture2DArray", expression, image, [(0,), (2,)])
    assert found.tolist() == [[20, 6, 3, 3], [5, 1, 3, 3]]
    assert read("texture2DArray", expression, image.level(1), [(0,)]).tolist() == [[10, 3, 3, 1]]
    assert read("image2D", "imageSize(t), 0, 0", image.layer(2), [(0,)]).tolist() == [[20, 6, 0, 0]]


def test_a_view_reads_its_own_layer_and_level(device):
    image = scry.image(colours(3, 6, 10), "rgba16f", kind="2d-array", levels=2)
    expression, points = "texelFetch(t, ivec2(p), 1)", every_texel(3, 5)
    found = read("texture2D", expression, image.layer(1), points)
    np.testing.assert_array_equal(found.reshape(3, 5, 4), image.level(1).download()[1])


def test_atomics_count_every_invocation(device):
    kernel = scry.Kernel(f"""{HEAD}
        layout(binding = 0, r32ui) uniform uimage2D counts;
        layout(binding = 1, r32i) uniform iimage3D least;
        void main() {{
            int i = int(gl_GlobalInvocationID.x);
            imageAtomicAdd(counts, ivec2(i % 5, i % 2), 1);
            imageAtomicMin(least, ivec3(0, 0, i % 2), -i);
        }}""")
    counts, least = np.zeros((2, 4), np.uint32), np.zeros((2, 1, 1), np.int32)
    kernel.dispatch(160, counts, least)
    assert (counts.tolist(), least.ravel().tolist()) == ([[16] * 4] * 2, [-158, -159])


def test_a_texel_buffer_takes_a_buffer(device):
    kernel = scry.Kernel(f"""{HEAD}
        layout(binding = 0) uniform samplerBuffer source;
        layout(binding = 1, rg16f) uniform writeonly imageBuffer target;
        void main() {{
            int i = int(gl_GlobalInvocationID.x);
            imageStore(target, i, vec4(texelFetch(source, i).g, textureSize(source), 0, 0));
        }}""")
    data, target = np.uint8([[0, 0], [0, 255], [0, 0], [9, 51]]), scry.zeros((6, 2), np.float16)
    kernel.dispatch(16, scry.upload(data)[1:], target[1:5])
    expected = np.float16([[0, 0], [1, 3], [0, 3], [0.2, 3], [0, 3], [0, 0]])
    np.testing.assert_array_equal(target.download(), expected)


def test_wgsl_has_separate_samplers_and_passes_them_to_functions(device):
    kernel = scry.Kernel("""
        @group(0) @binding(0) var source: texture_2d<f32>;
        @group(0) @binding(1) var smooth_: sampler;
        @group(0) @binding(2) var sharp: sampler;
        @group(0) @binding(3) var result: texture_storage_2d_array<rgba16float, write>;
        fn at(t: texture_2d<f32>, s: sampler, id: vec2u) -> vec4f {
            let size = vec2f(textureDimensions(result));
            return textureSampleLevel(t, s, (vec2f(id) + 0.5) / size, 0);
        }
        @compute @workgroup_size(8, 8) fn main(@builtin(global_invocation_id) id: vec3u) {
            textureStore(result, id.xy, 0, at(source, smooth_, id.xy));
            textureStore(result, id.xy, 5, at(source, sharp, id.xy));
        }""")
    texels, cube = colours(3, 3), scry.empty_image((6, 12, 12), "rgba16float", kind="cube")
    samplers = scry.Sampler(address="mirror"), scry.Sampler("nearest")
    kernel.dispatch((12, 12), scry.image(texels), *samplers, cube)
    for face, sampler in zip((0, 5), samplers, strict=True):
        expected = models.sample(texels, (every_texel(12, 12) + 0.5) / 12, sampler)
        np.testing.assert_allclose(cube.layer(face), expected.reshape(12, 12, 4), **FILTERED)


def test_arrays_of_images_and_samplers_take_any_index(device):
    kernel = reader(
        """#extension GL_EXT_nonuniform_qualifier : require
        layout(binding = 0) uniform texture2D t[];
        layout(binding = 1) uniform sampler s[2];""",
        "texture(nonuniformEXT(sampler2D(t[int(p.z)], s[int(p.w)])), p.xy)",
    )
    pictures = [models.random_texels(f, (2, 3), 1) for f in ("rgba8unorm", "r16float", "rg8unorm")]
    samplers = [scry.Sampler("nearest", "repeat"), scry.Sampler()]
    points = models.safe_points((2, 3), 12)
    for count in (3, 2):
        picks = np.c_[np.arange(12) % count, np.arange(12) // 6]
        found, images = np.zeros((12, 4), np.float32), [scry.image(d) for d, _ in pictures[:count]]
        kernel.dispatch(12, images, samplers, np.float32(np.c_[points, picks]), found)
        for row, (image, sampler) in enumerate(picks):
            expected = models.sample(pictures[image][1], points, samplers[sampler])[row]
            np.testing.assert_allclose(found[row], expected, atol=0.03)
    kernel.dispatch(1, images, samplers, np.float32([[0, 0, 1e9, -5]]), found[:1])
    assert np.isfinite(found).all()
