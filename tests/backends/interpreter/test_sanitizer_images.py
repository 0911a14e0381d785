"""The sanitizer on images: it names texels, and leaves alone what is defined."""

import numpy as np
import pytest

import scry


def run(body, image, sampled=None, groups=1, type="image2D"):
    kernel = scry.Kernel(f"""#version 450
        layout(local_size_x = 4) in;
        layout(binding = 0, r32f) uniform {type} t;
        layout(binding = 1) uniform sampler2D s;
        void main() {{ int x = int(gl_GlobalInvocationID.x);
            {body}
        }}""")
    kernel.dispatch_groups(groups, t=image, **({"s": sampled} if sampled else {}))
    return image.download()


@pytest.fixture
def sanitizer(open_device):
    return open_device("sanitizer")


SWAP = """imageStore(t, ivec2(x, 1), vec4(x)); BETWEEN
    imageStore(t, ivec2(x, 2), imageLoad(t, ivec2(3 - x, 1)));"""


@pytest.mark.parametrize("between", ["", "barrier();"])
def test_a_race_names_its_texel(sanitizer, between):
    image = sanitizer.image(np.zeros((3, 5), np.float32))
    with pytest.raises(scry.SanitizerError, match=r"(?s)texel \(3, 1\) of t.*BarrierImage") as e:
        run(SWAP.replace("BETWEEN", between), image)
    assert (e.value.kind, e.value.line) == ("race", 7)


def test_an_image_barrier_orders_texels(sanitizer):
    image = sanitizer.empty_image((3, 4), "r32f")
    found = run(SWAP.replace("BETWEEN", "memoryBarrierImage(); barrier();"), image)
    assert found[2].tolist() == [3, 2, 1, 0]


def test_a_race_between_workgroups_names_the_layer(sanitizer):
    image = sanitizer.empty_image((3, 2, 5), "r32f", kind="2d-array", levels=2).level(1)
    with pytest.raises(scry.SanitizerError, match=r"(?s)texel \(1, 0, 2\) of t.*two dispatches"):
        run("if (x == 0) imageStore(t, ivec3(1, 0, 2), vec4(1));"
            "if (x == 4) imageStore(t, ivec3(0), imageLoad(t, ivec3(1, 0, 2)));",
            image, groups=2, type="image2DArray")  # fmt: skip


def test_a_texel_that_was_never_written_is_found_if_it_has_weight(sanitizer):
    source, result = (sanitizer.empty_image((4, 6), "r32f", levels=n) for n in (2, 1))
    run("imageStore(t, ivec2(x, 0), vec4(x));", source)
    sample = "imageStore(t, ivec2(x, 0), textureLod(s, vec2(x + 0.5, 0.5) / vec2(6, 4), {}));"
    assert run(sample.format(0), result, source)[0, :4].tolist() == [0, 1, 2, 3]
    message = r"(?s)texel \(0, 0\) at level 1 of s is read.*empty_image"
    with pytest.raises(scry.SanitizerError, match=message) as error:
        run(sample.format(0.5), result, source)
    assert error.value.kind == "uninitialized"


def test_outside_an_image_nothing_is_reported(sanitizer):
    image = sanitizer.image(np.ones((1, 2), np.float32))
    body = (
        "imageStore(t, ivec2(x, 0), imageLoad(t, ivec2(x, -1))); imageStore(t, ivec2(9), vec4(x));"
    )
    assert run(body, image).tolist() == [[0, 0]]
