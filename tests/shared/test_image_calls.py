"""Images as arguments: their checks, arrays in their place, and every way that work is issued."""

import pickle

import numpy as np
import pytest

import scry
from scry._runtime.calls.launch import Launcher

HEAD = "#version 450\nlayout(local_size_x = 4, local_size_y = 4) in;\n"
ADD = scry.Kernel(
    f"""{HEAD}
    layout(binding = 0) uniform texture2D source;
    layout(binding = 1) uniform sampler how;
    layout(binding = 2, r32f) uniform writeonly image2D target;
    layout(push_constant) uniform P {{ float amount; }};
    void main() {{
        vec2 at = (vec2(gl_GlobalInvocationID) + vec2(1.5, 0.5)) / imageSize(target);
        vec4 found = texture(sampler2D(source, how), at);
        imageStore(target, ivec2(gl_GlobalInvocationID), found + amount);
    }}""",
    name="add",
)
REPEAT, CLAMP = scry.Sampler("nearest", "repeat"), scry.Sampler("nearest")
DATA = np.arange(15, dtype=np.float32).reshape(3, 5)


def shifted(steps):
    return np.roll(DATA, -steps, axis=1) + steps


def using(declaration, statement):
    return scry.Kernel(f"""{HEAD} layout(binding = 0) {declaration};
        layout(binding = 1) buffer B {{ vec4 b; }}; void main() {{ {statement}; }}""")


def test_bindings_show_their_kinds_and_counts():
    kernel = scry.Kernel(f"""{HEAD} #extension GL_EXT_nonuniform_qualifier : require
        layout(binding = 0) uniform usampler3D a; layout(binding = 1) uniform texture2D b[3];
        layout(binding = 2) uniform sampler c; layout(binding = 3, rg8) uniform image1D d[];
        layout(binding = 4, r8) readonly uniform image1D e;
        layout(binding = 5) buffer F {{ int v; }} f[2];
        void main() {{ imageStore(d[f[1].v], 0, vec4(0)); }}""")
    assert [(b.name, b.kind, b.count, b.writable) for b in kernel.bindings] == [
        ("a", "combined_image", 1, False),
        ("b", "sampled_image", 3, False),
        ("c", "sampler", 1, False),
        ("d", "storage_image", 0, True),
        ("e", "storage_image", 1, False),
        ("f", "storage", 2, True),
    ]
    assert "a: image<3d, u32>, b: binding_array<image<2d, f32>, 3>, c: sampler" in repr(kernel)
    assert pickle.loads(pickle.dumps(kernel)).bindings == kernel.bindings


def test_calls_keep_their_order_and_take_the_fast_path(device, monkeypatch):
    a, b = scry.image(DATA), scry.empty_image(DATA.shape, "r32f")
    for step in range(8):
        ADD.prepare().dispatch(a.extent, a, REPEAT, b, amount=1)
        a, b = b, a
        if step == 1:
            monkeypatch.setattr(Launcher, "check_and_run", None)
    monkeypatch.undo()
    np.testing.assert_array_equal(a, shifted(8))
    ADD.dispatch(a.extent, a, CLAMP, b, amount=0)
    np.testing.assert_array_equal(b, shifted(8)[:, [1, 2, 3, 4, 4]])
    b.free()
    with pytest.raises(scry.ArgumentError, match=r"the image for 'target' .* was freed"):
        ADD.dispatch(a.extent, a, CLAMP, b, amount=0)


def test_pairs_and_lists_take_the_fast_path_but_never_a_stale_call(device, monkeypatch):
    declarations = "uniform sampler2D t; layout(binding = 2) uniform sampler2D more[2]"
    kernel = using(declarations, "b = texture(t, vec2(1.1)) + texelFetch(more[1], ivec2(0), 0)")
    image, other, found = scry.image(DATA), scry.image(DATA + 100), scry.zeros(4, np.float32)
    cases = {0: (REPEAT, image), 14: (CLAMP, image), 114: (CLAMP, other)}
    for _ in range(2):
        for expected, (sampler, last) in cases.items():
            kernel.dispatch(1, (image, sampler), found, [(image, CLAMP), last])
            assert found.download()[0] == expected
        monkeypatch.setattr(Launcher, "check_and_run", None)


def test_recycled_memory_is_not_mistaken_for_the_last_image(device):
    for shape in ((3, 5), (5, 3), (3, 5)):
        data, result = DATA.reshape(shape), scry.empty_image(shape, "r32f")
        ADD.dispatch(result.extent, scry.image(data), REPEAT, result, amount=0)
        np.testing.assert_array_equal(result, np.roll(data, -1, axis=1))
        del result


def test_an_array_takes_the_declared_format_and_is_written_back(device):
    kernel = using(
        "layout(rgba8) uniform image2D t",
        "ivec2 at = ivec2(gl_GlobalInvocationID); imageStore(t, at, imageLoad(t, at).abgr)",
    )
    octets = np.random.default_rng(0).integers(0, 256, (3, 10, 4), np.uint8)
    floats, colours, expected = octets / 255, octets[..., :3].copy(), octets.copy()
    expected[:, ::2] = octets[:, ::2, ::-1]
    for array in (octets[:, ::2], floats[:, ::2], colours):
        kernel.dispatch((5, 3), array)
    np.testing.assert_array_equal(octets, expected)
    np.testing.assert_allclose(floats, expected / 255, atol=1e-7)
    assert (colours[:, :5, 0] == 255).all()


def test_one_level_may_be_written_from_another(device):
    image = scry.image(np.ones((4, 4), np.float32), levels=2)
    ADD.dispatch((2, 2), image.level(0), CLAMP, image.level(1), amount=2)
    assert (image.download() == 1).all() and (image.level(1).download() == 3).all()
    with pytest.raises(scry.ArgumentError, match=r"sampled, as 'source' .*'target'.* at level 1"):
        ADD.dispatch((2, 2), image, CLAMP, image.level(1), amount=2)


def test_one_image_may_be_two_storage_bindings(device):
    kernel = using(
        "layout(r32f) readonly uniform image2D s;"
        "layout(binding = 2, r32f) writeonly uniform image2D t",
        "ivec2 at = ivec2(gl_GlobalInvocationID); imageStore(t, at, imageLoad(s, at) + 1)",
    )
    image = scry.image(DATA)
    kernel.dispatch(image.extent, s=image, t=image)
    np.testing.assert_array_equal(image, DATA + 1)


def test_a_graph_holds_dispatches_copies_fills_and_levels(device):
    image, last = scry.image(DATA), scry.empty_image(DATA.shape, "r32f", levels=2)
    with device.record() as graph:
        step = scry.empty_image(DATA.shape, "r32f")
        step.fill(-1)
        ADD.dispatch(image.extent, image, REPEAT, step, amount=1)
        image.copy_from(step)
        last.copy_from(step.to_buffer())
        last.generate_levels()
        with pytest.raises(scry.ArgumentError, match="can't be recorded"):
            image.upload(DATA)
    del step
    np.testing.assert_array_equal(image, DATA)
    graph.replay(5)
    np.testing.assert_array_equal(image, shifted(5))
    assert last.level(1).download().mean() == pytest.approx(shifted(5).mean())
    image.free()
    with pytest.raises(scry.ArgumentError, match="was freed"):
        graph.replay()


def test_streams_are_ordered_where_they_share_an_image(device):
    image = scry.image(DATA)
    for _ in range(6):
        with device.stream():
            result = scry.empty_image(DATA.shape, "r32f")
            ADD.dispatch(image.extent, image, REPEAT, result, amount=1)
        image = result
    np.testing.assert_array_equal(image, shifted(6))


def test_a_profile_shows_the_work_on_images(device):
    with scry.profile() as profile:
        result = scry.empty_image(DATA.shape, "r32f")
        ADD.dispatch(result.extent, scry.image(DATA), REPEAT, result, amount=1)
        result.download()
    seen = {(entry.name, entry.nbytes) for entry in profile.entries}
    assert seen >= {("upload", DATA.nbytes), ("add", 0), ("download", DATA.nbytes)}


def test_grids_may_be_indirect_or_past_the_limits(backend):
    small = scry.device(backend, limits={"workgroup_count": (1, 1, 1)})
    image, result = small.image(DATA), small.empty_image(DATA.shape, "r32f")
    ADD.dispatch(image.extent, image, REPEAT, result, amount=1)
    ADD.dispatch_indirect(small.upload(np.uint32([1, 1, 1])), image, REPEAT, result, amount=2)
    np.testing.assert_array_equal(result, shifted(1) + (np.arange(5) < 4))
    small.close()


def test_wgsl_has_arrays_of_any_length(device):
    kernel = scry.Kernel("""
        @group(0) @binding(0) var layers: binding_array<texture_2d<f32>>;
        @group(0) @binding(1) var<storage, read_write> found: array<f32>;
        @compute @workgroup_size(3) fn main(@builtin(local_invocation_index) i: u32) {
            found[i] = textureLoad(layers[i], vec2(1, 0), 0).r;
        }""")
    found = np.zeros(3, np.float32)
    kernel.dispatch(3, [DATA, DATA + 10, DATA + 20], found)
    assert found.tolist() == [1, 11, 21]


def test_an_array_past_the_limit_is_refused_at_once():
    kernel = using("uniform sampler2D t[100000000]", "b = texture(t[int(b.x)], vec2(0))")
    with pytest.raises(scry.UnsupportedError, match="100,000,001 resources.* 65,536"):
        kernel.prepare("interpreter")


def test_tuning_writes_to_no_image():
    kernel = using(
        "layout(r32f) uniform image2D t[1]; layout(constant_id = 0) const int N = 1",
        "imageStore(t[0], ivec2(0), vec4(N))",
    )
    image = scry.device("interpreter").image(DATA)
    best = scry.autotune(kernel, {"N": [7, 8]}, 1, [image])
    np.testing.assert_array_equal(image, DATA)
    best.dispatch(1, [image])
    assert image.download()[0, 0] == best.constants["N"] > 1


SAMPLE = using("uniform sampler2D t", "b = texture(t, vec2(0))")
WHOLE = using("uniform usampler2D t", "b = texture(t, vec2(0))")
SHADOW = using("uniform sampler2DShadow t", "b.x = texture(t, vec3(0))")
STORE = using("layout(rgba8) uniform image2D t", "imageStore(t, ivec2(0), b)")
SEVERAL = using("uniform sampler2D t[2]", "b = texture(t[1], vec2(0))")


@pytest.mark.parametrize(
    ("kernel", "argument", "message"),
    [
        (SAMPLE, lambda new: new(DATA[None], kind="3d"), "is image<2d, f32>, but .* a 3d image"),
        (SAMPLE, lambda new: new(DATA, "r8ui"), "image<2d, f32>, but .* r8uint"),
        (SAMPLE, lambda new: DATA.astype(np.int32), "image<2d, f32>, but the array .* r32sint"),
        (SAMPLE, lambda new: new(DATA).to_buffer(), r"not Buffer. Make one with scry.image\(\)"),
        (SAMPLE, lambda new: (new(DATA), "linear"), r"as \(image, sampler\), not str"),
        (SAMPLE, lambda new: (new(DATA), scry.Sampler(compare="less")), "without a comparison"),
        (SAMPLE, lambda new: None, "can't be None"),
        (WHOLE, lambda new: (new(DATA, "r8ui"), scry.Sampler()), "r8uint.* sampler is linear"),
        (SHADOW, lambda new: new(DATA), "image<2d, depth>, but .* r32float"),
        (SHADOW, lambda new: new(DATA, "depth32float"), "Give it compare="),
        (STORE, lambda new: new(DATA), "image<2d, rgba8unorm>, but .* r32float"),
        (STORE, lambda new: DATA, "1 channel, but rgba8unorm has 4"),
        (STORE, lambda new: np.broadcast_to(np.uint8(0), (2, 2, 4)), "read-only"),
        (STORE, lambda new: np.zeros((2, 2, 4), np.int32), "int32 can't hold .* rgba8unorm"),
        (SEVERAL, lambda new: [new(DATA)], "takes a list of 2, not one of 1"),
        (SEVERAL, lambda new: new(DATA), "takes a list of 2, not Image"),
    ],
)
def test_a_wrong_argument_shows_both_sides(kernel, argument, message):
    with scry.device("interpreter"), pytest.raises(scry.ArgumentError, match=message):
        kernel.dispatch(1, argument(scry.image), np.zeros(4, np.float32))


def test_arguments_that_clash_are_refused(device):
    data, elsewhere = DATA.copy(), scry.device("sanitizer").image(DATA)
    with pytest.raises(scry.ArgumentError, match="overlap, and one is written"):
        ADD.dispatch(1, data[1:], CLAMP, data[:2], amount=0)
    with pytest.raises(scry.ArgumentError, match=r"different devices.*image\.to"):
        ADD.dispatch(1, elsewhere, CLAMP, scry.image(DATA), amount=0)
    with pytest.raises(scry.ArgumentError, match=r"not Image.*to_buffer"):
        SAMPLE.dispatch(1, DATA, elsewhere)
