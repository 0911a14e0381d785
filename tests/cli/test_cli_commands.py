"""`scry inspect`, `devices`, `cache`, `run` and `compare`."""

import re
from pathlib import Path

import numpy as np
import pytest
from bundle_samples import NAMES, VERSION_1, cli, cli_json, start, write, write_shaders

import scry
from scry import _backends as backends
from scry._cli import command
from scry._cli.trial import largest_difference

SAXPY = ("shaders/saxpy.wgsl", "x.npy", "y=y.npy", "a=-2", "n=100")
NESTED = """
#version 450
struct Inner { float a; vec2 b; };
layout(binding = 0) buffer Header { uint count; Inner first; dvec3 rest[]; } header;
layout(binding = 0) buffer Words { uint words[]; };
void main() { header.rest[0].x = words[0]; }
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SCRY_DEVICE", "interpreter")
    write_shaders("shaders")
    np.save("x.npy", np.arange(100, dtype=">f4"))
    np.save("y.npy", np.ones(100, np.float32))


@pytest.mark.parametrize("name", command.commands)
def test_help_has_examples(name):
    assert f"Examples:\n    scry {name}" in cli(name, "--help").stdout


@pytest.mark.parametrize(
    ("arguments", "code", "text"),
    [("--version", 0, scry.__version__), ("inspect no.scry", 1, "no.scry"), ("bild", 2, "bild")],
)
def test_exit_codes_of_the_process(arguments, code, text):
    process = start("-m", "scry", *arguments.split())
    output, _ = process.communicate(timeout=60)
    assert process.returncode == code and text in output and "Traceback" not in output


def test_inspect_agrees_on_sources_and_bundles():
    sources = cli_json("inspect", "shaders", "--constant=BIAS=1", "--constant=DRAG=.5")["kernels"]
    bundled = cli_json("inspect", VERSION_1)["kernels"]
    for kernel in (*sources, *bundled):
        del kernel["file"], kernel["ptx"]
    assert sorted(sources, key=lambda kernel: kernel["name"]) == bundled
    assert [kernel["name"] for kernel in bundled] == NAMES
    assert bundled[0]["constants"][1] == {"name": "DRAG", "id": 1, "dtype": "float32", "value": 0.5}
    members = bundled[1]["push_constants"]["layout"]["members"]
    assert [(member["name"], member["offset"]) for member in members] == [("a", 0), ("n", 4)]


def test_inspect_shows_std430_padding():
    text = re.sub(" +", " ", cli("inspect", write(".", {"n.comp": NESTED}) / "n.comp").stdout)
    rows = [
        "0 4 count u32",
        "4 4 (padding)",
        "8 16 first Inner",
        "8 4 a f32",
        "12 4 (padding)",
        "16 8 b vec2<f32>",
        "24 8 (padding)",
        "32 ... rest array<vec3<f64>>, stride 32",
    ]
    assert "\n ".join(rows) in text
    assert "words: array<u32> (set 0, binding 0" in text and "requires f64" in text


def test_devices(monkeypatch):
    data = cli_json("devices")
    assert [each["id"] for each in data["devices"]] == [info.id for info in scry.devices()]
    present = {each["id"].partition(":")[0] for each in data["devices"]}
    assert present ^ set(data["missing"]) == set(backends.MODULES) and all(data["missing"].values())
    assert data["default"] == "interpreter"
    monkeypatch.setenv("SCRY_DEVICE", "abacus")
    text = cli("devices").stdout
    assert "workgroup memory" in text and "Default: none. There is no device 'abacus'" in text


def test_cache(monkeypatch):
    monkeypatch.setenv("SCRY_CACHE_DIR", str(write("cache", {"mine.txt": ""})))
    assert "0 entries" in cli("cache", "info").stdout
    cli("check", "shaders")
    entries = cli_json("cache", "info")["entries"]
    assert cli_json("cache", "clear")["entries"] == entries > 0
    assert [path.name for path in Path("cache").iterdir()] == ["mine.txt"]


def test_run_saves_what_is_written():
    assert "saxpy on interpreter: 100 invocations" in cli("run", *SAXPY, "-o", "out").stdout
    assert [path.name for path in Path("out").iterdir()] == ["y.npy"]
    np.testing.assert_array_equal(np.load("out/y.npy"), 1 - 2 * np.arange(100))
    assert "one of the inputs" in cli("run", *SAXPY, "-o", ".", code=1).stderr
    np.testing.assert_array_equal(np.load("y.npy"), 1)


def test_run_on_structs_and_zeros():
    packed = np.ones(8, [("position", "f4", 3), ("velocity", "f4", 3)])
    np.save("p.npy", packed)
    data = cli_json("run", VERSION_1, "-k", "advance", "p.npy", "dt=2", "--groups", "1")
    assert data["outputs"]["particles"]["values"]["position"] == [[3] * 3] * 4 + [[1] * 3] * 4
    data = cli_json("run", "shaders", "-k", "steps.up", "zeros:8", "--constant", "STEP=7")
    assert data["outputs"]["values"]["values"] == [7] * 8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("shaders/saxpy.wgsl wide.npy y.npy a=1 n=1", "holds float64.\nSave it as float32."),
        ("shaders/saxpy.wgsl objects.npy y.npy a=1 n=1", "'objects.npy' is not a .npy file"),
        ("shaders/saxpy.wgsl shaders/saxpy.wgsl y.npy a=1 n=1", "is not a .npy file"),
        ("shaders/saxpy.wgsl absent.npy y.npy a=1 n=1", "Cannot read 'absent.npy'"),
        ("shaders/saxpy.wgsl x.npy y.npy a=1", "missing 'n'"),
        ("shaders/saxpy.wgsl x.npy y.npy a=1 a=2 n=1", "given twice"),
        ("shaders/saxpy.wgsl x.npy y.npy a=one n=1", "'one' is not a number"),
        ("shaders/saxpy.wgsl x.npy y.npy a=1 n=-1", "'n'"),
        ("shaders/saxpy.wgsl x.npy y.npy a=1 n=1 -d abacus", "no device 'abacus'"),
        ("shaders/square.spv zeros:99999999999999999999999", "Cannot make zeros"),
        ("shaders/steps.wgsl zeros:8", "--kernel: steps.up, steps.negate"),
        ("shaders -k steps.upp zeros:8", "Did you mean 'steps.up'"),
    ],
)
def test_run_refuses(arguments, message):
    np.save("wide.npy", np.zeros(4))
    np.save("objects.npy", np.array([{}]))
    assert message in cli("run", *arguments.split(), code=1).stderr


def test_compare_runs_on_every_device():
    data = cli_json("compare", *SAXPY, "--tolerance", "0")
    assert [row["device"] for row in data["devices"]] == [info.id for info in scry.devices()]
    assert data["difference"] == 0 and all(row["seconds"] > 0 for row in data["devices"])


def test_compare_reports_a_failure_and_a_difference(monkeypatch):
    devices = ("-d", "interpreter", "-d", "sanitizer")
    text = cli("compare", "shaders/square.spv", "zeros:7", *devices, code=1).stdout
    assert re.search(r"sanitizer +- +failed", text)

    write(".", {"width.wgsl": """
        @group(0) @binding(0) var<storage, read_write> out: array<u32>;
        @compute @workgroup_size(64) fn main(
            @builtin(subgroup_size) size: u32, @builtin(local_invocation_index) i: u32
        ) { if i == 1 { out[1] = size; } }
    """})  # fmt: skip
    opened = scry.device
    narrow = opened("interpreter", subgroup_size=8)
    monkeypatch.setattr(
        "scry._api.device.device", lambda name: narrow if name == "interpreter" else opened(name)
    )
    text = cli("compare", "width.wgsl", "zeros:2", *devices, "--tolerance", "23", code=1).stdout
    assert "24 at out[1], over the tolerance" in text


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([np.nan, np.inf, 1], [np.nan, np.inf, 1.5], 0.5),
        ([np.nan], [0.0], np.inf),
        ([2**62], [2**62 + 1], 1),
        (np.int8([-128]), np.int8([127]), 255),
    ],
)
def test_differences(first, second, expected):
    assert largest_difference({"a": np.array(first)}, {"a": np.array(second)})[0] == expected
