"""Images through the `scry` command: bundles, typed modules, inspecting, and PNG in and out."""

import hashlib
import runpy
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from bundle_samples import SQUARE, VERSION_1, cli, cli_json, unzip, write

import scry

# Written from SHADERS by the first scry that had images. It is never built again.
VERSION_2 = VERSION_1.with_name("version_2.scry")
SHADERS = {
    "shift.wgsl": """\
@group(0) @binding(0) var source: texture_2d<f32>;
@group(0) @binding(1) var how: sampler;
@group(0) @binding(2) var result: texture_storage_2d<rgba8unorm, write>;

@compute @workgroup_size(4, 4)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let at = (vec2f(id.xy) + vec2f(1.5, 0.5)) / vec2f(textureDimensions(result));
    textureStore(result, id.xy, textureSampleLevel(source, how, at, 0));
}
""",
    "add.comp": """\
#version 450
layout(local_size_x = 4, local_size_y = 4) in;
layout(binding = 0) uniform sampler2D terms[2];
layout(binding = 1) uniform writeonly image2D sum;

void main() {
    ivec2 at = ivec2(gl_GlobalInvocationID);
    imageStore(sum, at, texelFetch(terms[0], at, 0) + texture(terms[1], vec2(2)));
}
""",
}
PIXELS = np.random.default_rng(0).integers(0, 256, (3, 5, 3), np.uint8)
SHIFTED = np.roll(PIXELS, -1, axis=1)
REPEAT = scry.Sampler("nearest", "repeat")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("shaders", SHADERS)
    PIL.Image.fromarray(PIXELS).save("in.png")


def test_the_version_2_fixture_runs(device):
    assert (
        hashlib.sha256(VERSION_2.read_bytes()).hexdigest()
        == "33ab6e00e7fd0afdf21ae9b170c18940a6b73b94af58a8255b29caf321298349"
    )
    library, result = scry.load(VERSION_2), np.zeros_like(PIXELS)
    library["shift"].dispatch((5, 3), PIXELS, REPEAT, result)
    np.testing.assert_array_equal(result, SHIFTED)
    library["add"].dispatch((5, 3), [PIXELS // 2, np.full((1, 1, 3), 9, np.uint8)], result)
    np.testing.assert_array_equal(result, PIXELS // 2 + 9)


def test_a_bundle_has_the_lowest_version_that_holds_it():
    write("plain", {"square.comp": SQUARE})
    cli("build", "plain", "-o", "old.scry")
    cli("build", "plain", "shaders", "-o", "new.scry")
    assert [unzip(name)[0]["version"] for name in ("old.scry", "new.scry")] == [1, 2]


def test_a_typed_module_takes_images():
    cli("build", "shaders", "--python", "kernels.py")
    module, result = runpy.run_path(str(Path("kernels.py").resolve())), np.zeros_like(PIXELS)
    module["shift"]((5, 3), PIXELS, how=REPEAT, result=result)
    np.testing.assert_array_equal(result, SHIFTED)
    assert module["shift"].__annotations__["how"] == "scry.Sampler"
    assert module["add"].__annotations__["terms"].startswith("typing.Sequence[scry.Image |")


def test_metal_numbers_textures_and_samplers_apart():
    cli("build", "shaders/shift.wgsl", "--emit", "msl", "-o", "out")
    text = Path("out/shift.metal").read_text()
    for binding in ("source [[texture(0)]]", "how [[sampler(0)]]", "result [[texture(1)]]"):
        assert binding in text


def test_inspect_shows_each_kind():
    text = cli("inspect", "shaders").stdout
    assert "result: image<2d, rgba8unorm>  (set 0, binding 2, storage image, read-write)" in text
    assert "terms: binding_array<image<2d, f32>, 2>" in text and "how: sampler" in text
    terms, _ = cli_json("inspect", "shaders/add.comp")["kernels"][0]["bindings"]
    assert (terms["kind"], terms["count"], terms["image"]["kind"]) == ("combined_image", 2, "2d")


def test_run_reads_and_writes_pictures():
    arguments = "shaders/shift.wgsl", "in.png", "nearest+repeat", "zeros:3,5", "-o", "out"
    saved = cli_json("run", *arguments)["outputs"]["result"]
    with PIL.Image.open(saved["picture"]) as picture:
        np.testing.assert_array_equal(picture.convert("RGB"), SHIFTED)
    np.testing.assert_array_equal(np.load(saved["file"])[..., :3], SHIFTED)


def test_run_takes_arrays_of_images_with_their_samplers_and_formats():
    PIL.Image.fromarray(PIXELS[..., 0]).save("grey.png")
    terms = "terms=[grey.png,in.png@border]"
    found = cli_json("run", "shaders/add.comp", terms, "sum=zeros:3x5:rg32f")["outputs"]["sum"]
    np.testing.assert_allclose(found["values"], PIXELS[..., [0, 0]] / 255, atol=1e-6)


def test_compare_runs_images_on_each_device(backend):
    arguments = "shaders/shift.wgsl", "in.png", "nearest", "zeros:3,5", "--repeat", "1"
    found = cli_json("compare", *arguments, "-d", "sanitizer", "-d", backend)
    assert ([row["status"] for row in found["devices"]], found["difference"]) == (["ok"] * 2, 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("gone.png", "linear", "zeros:3,5"), "Cannot read 'gone.png'"),
        (("shaders/add.comp", "linear", "zeros:3,5"), "cannot identify image"),
        (("in.png", "cubic", "zeros:3,5"), "is a sampler"),
        (("in.png", "linear", "zeros:3"), "(height, width)"),
        (("in.png", "linear", "zeros:3,5:r8"), "rgba8unorm>, but the argument is a 2d image of r8"),
    ],
)
def test_a_bad_value_is_named(arguments, message):
    assert message in cli("run", "shaders/shift.wgsl", *arguments, code=1).stderr
