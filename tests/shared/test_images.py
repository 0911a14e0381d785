"""Images as data: formats, shapes, transfers, copies, views and levels."""

import copy
import io
import pickle

import numpy as np
import PIL.Image
import pytest
from image_models import FORMATS, from_srgb, halved, random_texels

import scry

SHAPES = {
    "1d": (9,),
    "2d": (5, 7),
    "3d": (3, 5, 6),
    "1d-array": (3, 9),
    "2d-array": (3, 5, 6),
    "cube": (6, 4, 4),
    "cube-array": (12, 2, 2),
}


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def test_every_format_gives_back_what_it_holds_exactly(device):
    for format in FORMATS:
        data, _ = random_texels(format, (3, 5))
        image = scry.image(data, format)
        assert (image.format, image.shape, image.dtype) == (format, data.shape, data.dtype)
        np.testing.assert_array_equal(image.download(), data, format, strict=True)
        np.testing.assert_array_equal(image.copy().to_buffer().download(), data, format)
        np.testing.assert_array_equal(scry.image(scry.upload(data), format), data, format)


@pytest.mark.parametrize(
    ("dtype", "format"),
    [("u1", "bgra8unorm"), ("f2", "rgba16f"), ("f4", "rgba8"), ("u1", "rgba32f")],
)
def test_buffers_of_three_channels_are_converted_on_the_device(device, dtype, format):
    octets = noise(4, 5, 3)
    data = octets if dtype == "u1" else (octets / 255).astype(dtype)
    buffer, image = scry.upload(data)[1:], scry.image(np.zeros((3, 5, 3)), format)
    whole = scry.empty_image((3, 5), format)
    with device.record() as graph:
        image.copy_from(buffer)
        whole.copy_from(image)
        back = image.to_buffer()
    graph.replay()
    one = 255 if image.dtype == np.uint8 else 1
    np.testing.assert_allclose(back.download(), octets[1:] / 255 * one, rtol=1e-3)
    np.testing.assert_array_equal(whole.download(), np.dstack([back, np.full((3, 5), one)]))


def test_the_sanitizer_finds_nothing_in_scrys_own_work():
    device, data = scry.device("sanitizer"), noise(3, 5, 3)
    for format in ("bgra8unorm", "rg11b10ufloat"):
        image = device.image(device.upload(data), format, levels="all")
        one = 255 if image.dtype == np.uint8 else 1
        np.testing.assert_allclose(image.to_buffer(), data / 255 * one, rtol=0.02)


@pytest.mark.parametrize(
    ("dtype", "shape", "format"),
    [
        ("u1", (1, 1), "r8unorm"),
        ("u1", (3, 257, 3), "rgba8unorm"),
        ("u2", (5, 3, 2), "rg16unorm"),
        (">u2", (5, 3, 1), "r16unorm"),
        ("f2", (2, 3, 3), "rgba16float"),
        ("f8", (2, 3), "r32float"),
        ("i4", (2, 3, 4), "rgba32sint"),
        ("u4", (2, 3), "r32uint"),
    ],
)
def test_the_dtype_decides_the_format_and_the_shape_comes_back(device, dtype, shape, format):
    data = noise(*shape).astype(dtype)
    image = scry.image(data)
    assert (image.format, image.shape, image.extent) == (format, shape, (shape[1], shape[0], 1))
    np.testing.assert_array_equal(image.download(), data)


def test_strided_arrays_go_up_and_come_down(device):
    data = noise(9, 12, 4)[::-2, 1::3, ::-1]
    out = np.zeros((4, 4, 10), np.uint8).T[::2]
    assert scry.image(data).download(out=out) is out
    np.testing.assert_array_equal(out, data)


def test_a_large_image_of_odd_width_is_whole(device):
    data = noise(2100, 1001, 4)
    np.testing.assert_array_equal(scry.image(data).download(), data)
    if device.info.backend != "interpreter":  # It would take seconds.
        colours = data[:1100, :, :3]
        np.testing.assert_array_equal(scry.image(scry.upload(colours)).to_buffer(), colours)


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "P", "1"])
def test_pillows_images_are_taken_as_their_colours(device, mode):
    picture = PIL.Image.fromarray(noise(5, 7, 3)).convert(mode)
    expected = picture.convert({"P": "RGBA", "1": "L"}.get(mode, mode))
    image = scry.image(picture)
    np.testing.assert_array_equal(image.download(), expected)
    np.testing.assert_array_equal(PIL.Image.open(io.BytesIO(image._repr_png_())), expected)


@pytest.mark.parametrize(
    ("format", "given", "stored"),
    [
        ("r8", [-1, 0.25, 0.5, 2, np.nan], [0, 64, 128, 255, 0]),
        ("r8_snorm", [-2, -1, 0.5, 1.0], [-127, -127, 64, 127]),
        ("r16f", np.uint8([0, 51, 255]), np.float16([0, 0.2, 1])),
        ("r8", np.uint16([0, 257, 65535]), [0, 1, 255]),
        ("r32ui", np.uint8([0, 7, 255]), [0, 7, 255]),
        ("r16i", [-300.0, 2.0], [-300, 2]),
        ("rgba8unorm-srgb", [[0.002, 0.214, 1, 0.214]], [[7, 127, 255, 55]]),
        ("rg11b10ufloat", [[-1, 1e9, 1.02]], [[0, 65024, 1.03125]]),
        ("rg11b10ufloat", [[2**-20, np.inf, np.nan]], [[2**-20, np.inf, np.nan]]),
        ("rgb9e5ufloat", [[511.9, 1.1, -3], [1e9, 0, 0]], [[512, 2, 0], [65408, 0, 0]]),
    ],
)
def test_other_data_is_what_a_shader_is_to_read(format, given, stored):
    image = scry.device("interpreter").image(given, format, kind="1d")
    np.testing.assert_array_equal(image.download(), stored)


@pytest.mark.parametrize("kind", SHAPES)
def test_levels_are_the_means_of_what_they_cover(device, kind):
    size = SHAPES[kind]
    expected = np.random.default_rng(0).random((*size, 2), np.float32)
    image = scry.image(expected, kind=kind, levels="all")
    has_layers = kind not in ("1d", "2d", "3d")
    assert image.levels == max(size[has_layers:]).bit_length()
    for level in range(image.levels):
        np.testing.assert_allclose(image.level(level).download(), expected, atol=1e-6)
        if has_layers:
            np.testing.assert_allclose(image.layer(-1).level(level), expected[-1], atol=1e-6)
        expected = np.array([*map(halved, expected)]) if has_layers else halved(expected)


def test_levels_of_srgb_mix_light_and_those_of_integers_mix_nothing(device):
    data = noise(2, 2, 4)
    mixed = scry.image(data, "rgba8unorm-srgb", levels=2).level(1).download()[0, 0] / 255
    light = from_srgb(data[..., :3] / 255).mean(axis=(0, 1))
    np.testing.assert_allclose(from_srgb(mixed[:3]), light, atol=0.006)
    np.testing.assert_array_equal(scry.image(data, "rgba8ui", levels=2).level(1), data[:1, :1])


def test_views_change_only_their_own_texels(device):
    image = scry.empty_image((3, 5, 7), "r8", kind="2d-array", levels=2)
    image.fill(0.2)
    image.layer(1).fill(1.0)
    image.level(1).layer(2).upload(noise(2, 3))
    image.layer(0).level(0).copy_from(scry.upload(noise(5, 7)))
    first = [noise(5, 7), np.full((5, 7), 255), np.full((5, 7), 51)]
    second = [np.full((2, 3), 51), np.full((2, 3), 255), noise(2, 3)]
    for twin in (image, copy.deepcopy(image), image.to("interpreter").to(device)):
        np.testing.assert_array_equal(twin, first)
        np.testing.assert_array_equal(twin.level(1), second)
    image.layer(2).copy_from(image.layer(1))
    np.testing.assert_array_equal(image.level(1).download()[2], second[1])


@pytest.mark.parametrize(
    ("format", "value", "texel"),
    [
        ("bgra8unorm", (1, 0.2, 0, 1), [255, 51, 0, 255]),
        ("rgba32float", (1.5, -2, 3), [1.5, -2, 3, 1]),
        ("rg16sint", -7, [-7, -7]),
        ("rgb10a2uint", (1023, 0, 5, 2), [1023, 0, 5, 2]),
    ],
)
def test_fill_takes_a_colour(device, format, value, texel):
    image = scry.empty_image((3, 3), format)
    image.fill(value)
    np.testing.assert_array_equal(image, np.broadcast_to(texel, image.shape))


def test_images_count_against_the_pool_and_its_limit(own_device):
    memory = own_device.memory
    memory.limit = 3 << 20
    for _ in range(5):
        with scry.empty_image((512, 512), "rgba16float") as image:
            assert memory.used == 2 << 20
            with pytest.raises(scry.OutOfMemoryError, match="limit"):
                scry.empty_image((512, 512), "rgba16float")
        assert memory.used == 0
        assert not scry.zeros(2 << 20, np.uint8).download().any()
    memory.trim()
    assert memory.reserved == 0
    with pytest.raises(scry.ArgumentError, match="after free"):
        image.download()


@pytest.mark.parametrize(
    ("kind", "size"), [("2d", (601, 333)), ("3d", (3, 200, 335)), ("2d-array", (90, 35, 64))]
)
def test_transfers_need_little_room_beside_the_image(own_device, kind, size):
    data = noise(*size, 2)
    own_device.memory.limit = int(2.4 * data.nbytes)
    image = scry.image(data, kind=kind)
    with image.copy() as twin:
        image.fill(0.2)
        np.testing.assert_array_equal(twin, data)
    assert (image.download() == 51).all()
    image.copy_from(scry.upload(data))
    np.testing.assert_array_equal(image, data)


def test_a_closed_device_takes_its_images_with_it(own_device):
    image = scry.image(noise(4, 4), levels=2)
    own_device.close()
    with pytest.raises(scry.DeviceError, match="closed"):
        image.download()


def test_a_size_past_the_limits_names_both(device):
    most = device.info.limits.image_size
    with pytest.raises(scry.UnsupportedError, match=rf"{most + 1} along a side.* is {most}"):
        scry.empty_image((1, most + 1), "r8")
    with pytest.raises(scry.UnsupportedError, match="layers"):
        scry.empty_image((10**30, 1, 1), "r8", kind="2d-array")
    assert scry.image(noise(1, most)).download().shape == (1, most)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda d: d.image(noise(2, 2), "rgba8norm"), "Did you mean 'rgba8.norm'"),
        (lambda d: d.image(noise(2, 2), "rgba8"), "1 channel, but rgba8unorm has 4"),
        (lambda d: d.image(noise(2, 2, 5)), r"shape \(2, 2, 5\), but .* \(height, width\)"),
        (lambda d: d.image(noise(0, 2)), "each 1 or more"),
        (lambda d: d.image(np.int64([[1, 2]])), "No image format holds int"),
        (lambda d: d.image([[1, 255]], "r8"), "from 1 to 255, but a shader reads 0 to 1"),
        (lambda d: d.image([[0.5]], "r8ui"), "doesn't fit uint8"),
        (lambda d: d.image([[[0, 0, 0, 4]]], "rgb10a2uint"), "doesn't fit rgb10a2uint"),
        (lambda d: d.image([["a"]], "r8"), "real numbers"),
        (lambda d: d.image(noise(2, 2), kind="4d"), "kind is one of 1d, 2d"),
        (lambda d: d.image(noise(6, 2, 3), kind="cube"), "six square faces"),
        (lambda d: d.image(noise(4, 4), levels=4), "1 to 3"),
        (lambda d: d.empty_image((2, 2, 4), "rgba8"), r"\(height, width\)"),
        (lambda d: d.image(noise(2, 3)).upload(noise(3, 2)), r"\(2, 3\), but .* \(3, 2\)"),
        (lambda d: d.image(noise(2, 3)).download(out=np.zeros((2, 3))), "uint8 .* float64"),
        (lambda d: d.image(noise(2, 3)).copy_from(d.image(noise(2, 3), "r8ui")), "r8uint.*r8unorm"),
        (lambda d: d.image(noise(2, 3)).fill((1, 0)), "2 channels"),
        (lambda d: d.image(noise(2, 3)).level(1), "no level 1"),
        (lambda d: d.image(noise(2, 3)).layer(0), "no layers"),
        (lambda d: d.image(noise(2, 3)).level(0).free(), "is a view"),
        (lambda d: pickle.dumps(d.image(noise(2, 3))), "Pickle image.download"),
        (lambda d: scry.Sampler("cubic"), "filter is one of nearest, linear"),
        (lambda d: scry.Sampler(address=("repeat", "wrap")), "not 'wrap'"),
        (lambda d: scry.Sampler(border=(1, 0, 0, 1)), "border is one of"),
        (lambda d: scry.Sampler(compare="<"), "less-equal"),
    ],
)
def test_bad_input_is_named(action, message):
    with pytest.raises(scry.ArgumentError, match=message):
        action(scry.device("interpreter"))


def test_a_sampler_is_a_value():
    sampler = scry.Sampler("nearest", ("repeat", "border", "mirror"), border=(1.0, 1, 1, 1))
    assert (sampler.level_filter, sampler.border) == ("nearest", (1, 1, 1, 1))
    twins = {sampler, pickle.loads(pickle.dumps(sampler)), eval(repr(sampler))}
    assert twins == {sampler} != {scry.Sampler()}
    with pytest.raises(AttributeError):
        sampler.filter = "linear"
