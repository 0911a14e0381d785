"""Loading: the format, package data, folders, registered libraries, and damage."""

import copy
import hashlib
import importlib.resources
import pickle
import random
import re
import struct
import sys
import zipfile

import pytest
from bundle_samples import (
    NAMES,
    SHADERS,
    SQUARE,
    VERSION_1,
    cli,
    rezip,
    unzip,
    write,
    write_shaders,
)

import scry
from scry._bundles import archives


@pytest.fixture
def parts():
    return unzip(VERSION_1)


def load_all(path):
    return dict(scry.load(path))


def put(manifest, members, name, data):
    """Change a member as a careful forger would, with its checksum."""
    members[name] = data
    manifest["files"][name] = {"size": len(data), "sha256": hashlib.sha256(data).hexdigest()}


def test_the_version_1_fixture_is_never_rebuilt():
    digest = hashlib.sha256(VERSION_1.read_bytes()).hexdigest()
    assert digest == "53b71db075e61b1084f81c41a87d6421a9a1c783752e7d956bae9cada988c696"


def test_version_1_opens_whole():
    library = scry.load(str(VERSION_1))
    assert list(library) == NAMES and len(library) == 5
    assert [kernel.name for kernel in library.values()] == NAMES
    assert dict(library["advance"].constants) == {0: 4, "DRAG": 0.5}
    assert dict(library["saxpy"].constants) == {"BIAS": 1}
    assert dict(library["steps.up"].constants) == {"STEP": None}
    assert library["saxpy"] is library["saxpy"]
    assert list(pickle.loads(pickle.dumps(library))) == NAMES


def test_it_is_a_mapping():
    library = scry.load(VERSION_1)
    assert "saxpy" in library and "nope" not in library and 3 not in library
    assert library.get("nope") is None
    with pytest.raises(KeyError, match="no kernel 'saxpi'. Did you mean 'saxpy'?") as caught:
        library["saxpi"]
    assert isinstance(caught.value, scry.ScryError)


def test_loading_calls_no_compiler_and_validates_once(run_python, tmp_path):
    script = f"""
        import sys, scry
        dict(scry.load({str(VERSION_1)!r}))
        validator = "scry._compiler.frontends.validation.validator"
        print("scry._native" in sys.modules, validator in sys.modules)
    """
    cache = str(tmp_path / "cache")
    assert run_python(script, SCRY_CACHE_DIR=cache).split() == ["False", "True"]
    assert run_python(script, SCRY_CACHE_DIR=cache).split() == ["False", "False"]


@pytest.mark.parametrize("stale", [False, True])
def test_ptx_needs_no_llvm_unless_stale(run_python, tmp_path, stale):
    pytest.importorskip("llvmlite")
    write(tmp_path, {"square.comp": SQUARE})
    cli("build", tmp_path / "square.comp", "--ptx", "sm_80", "-o", tmp_path / "k.scry")
    manifest, members = unzip(tmp_path / "k.scry")
    manifest["kernels"]["square"]["ptx"]["abi"] -= stale
    kernel = scry.load(rezip(tmp_path / "k.scry", manifest, members))["square"]
    script = f"""
        import pickle, sys
        print(".entry" in pickle.loads({pickle.dumps(kernel)!r}).ptx("sm_90"))
        print("llvmlite" in sys.modules)
    """
    assert run_python(script, SCRY_CACHE_DIR=str(tmp_path / "cache")).split() == [
        "True",
        str(stale),
    ]


def test_unpacked_deflated_and_extended_bundles_load(parts, tmp_path):
    manifest, members = parts
    with zipfile.ZipFile(VERSION_1) as archive:
        archive.extractall(tmp_path / "unpacked")
    manifest["later"] = manifest["kernels"]["saxpy"]["later"] = [1]
    rezip(tmp_path / "k.scry", manifest, {**members, "later.txt": b""}, zipfile.ZIP_DEFLATED)
    assert list(load_all(tmp_path / "unpacked")) == list(load_all(tmp_path / "k.scry")) == NAMES


def test_a_rebuild_leaves_a_loaded_library_alone(tmp_path):
    path = write(tmp_path, {"k.scry": VERSION_1.read_bytes()}) / "k.scry"
    library = scry.load(path)
    path.write_bytes(b"")
    assert library["square"].workgroup_size == (8, 1, 1)


def test_a_folder_compiles_lazily(tmp_path):
    write(write_shaders(tmp_path), {"broken.comp": "void main() { x; }", "bad.wgsl": "@compute"})
    library = scry.load(tmp_path)
    assert list(library) == sorted([*NAMES, "broken", "bad"])
    assert library["steps.negate"].entry == "negate" and "steps" not in library
    for name in ("broken", "bad"):
        with pytest.raises(scry.CompileError, match=name):
            library[name]
    write(tmp_path, {"sub/saxpy.comp": SQUARE})
    with pytest.raises(scry.BundleError, match="both be the kernel 'saxpy'"):
        scry.load(tmp_path)


@pytest.mark.parametrize("zipped", [False, True])
def test_package_data_and_registered_libraries(tmp_path, monkeypatch, zipped):
    package = f"plugin_{zipped}"
    contents = {
        f"{package}/__init__.py": (
            "from importlib.resources import files\n"
            "def sources(): return files(__name__) / 'shaders'\n"
        ),
        f"{package}/data/__init__.py": "",
        f"{package}/data/kernels.scry": VERSION_1.read_bytes(),
        **{f"{package}/shaders/{name}": text for name, text in SHADERS.items()},
        "plugin-1.dist-info/METADATA": "Name: plugin\nVersion: 1\n",
        "plugin-1.dist-info/entry_points.txt": (
            f"[scry.kernels]\nbuilt = {package}.data\nsources = {package}:sources\n"
            f"broken = {package}:absent\n"
        ),
    }
    if zipped:
        with zipfile.ZipFile(tmp_path / "site", "w") as archive:
            for name, content in contents.items():
                archive.writestr(name, content)
    else:
        write(tmp_path / "site", contents)
    monkeypatch.syspath_prepend(tmp_path / "site")

    found = scry.libraries()
    assert {"built", "sources", "broken"} <= set(found) and package not in sys.modules
    assert list(found["built"]) == NAMES
    assert found["sources"]["advance"].workgroup_size == (4, 1, 1)
    with pytest.raises(scry.BundleError, match="'broken'.*absent"):
        found["broken"]
    assert list(load_all(importlib.resources.files(package) / "data" / "kernels.scry")) == NAMES


def test_what_is_no_library(tmp_path):
    with pytest.raises(scry.BundleError, match="no such file") as caught:
        scry.load(tmp_path / "absent.scry")
    assert isinstance(caught.value, FileNotFoundError)
    with pytest.raises(scry.BundleError, match="holds no compute shader"):
        scry.load(tmp_path)
    with pytest.raises(scry.ArgumentError, match="not 3"):
        scry.load(3)


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"", "is empty"), (b"#version 450", "not a zip"), (slice(5000), "cut short")],
)
def test_a_damaged_file(tmp_path, data, message):
    (tmp_path / "k.scry").write_bytes(
        data if isinstance(data, bytes) else VERSION_1.read_bytes()[data]
    )
    with pytest.raises(scry.BundleError, match=f"k.scry' is damaged: .*{message}"):
        scry.load(tmp_path / "k.scry")


def test_damage_spoils_only_its_kernel(parts, tmp_path):
    manifest, members = parts
    members[manifest["kernels"]["saxpy"]["spirv"]] += b"\0\0\0\0"
    del members[manifest["kernels"]["advance"]["sources"][1]["text"]]
    library = scry.load(rezip(tmp_path / "k.scry", manifest, members))
    assert library["square"].name == "square"
    with pytest.raises(scry.BundleError, match="damaged: the checksum of spirv/"):
        library["saxpy"]
    with pytest.raises(scry.BundleError, match="damaged: source/.* is missing"):
        library["advance"]


def test_spirv_is_validated_whatever_the_manifest_calls_it(parts, tmp_path):
    manifest, members = parts
    name = manifest["kernels"]["advance"]["spirv"]
    multiply, integer_add = (struct.pack("<HH", op, 5) for op in (142, 128))
    assert multiply in members[name]
    put(manifest, members, name, members[name].replace(multiply, integer_add))
    for _ in range(2):  # A refusal isn't cached as a pass.
        with pytest.raises(scry.BundleError, match="'advance' is invalid.*IAdd"):
            load_all(rezip(tmp_path / "k.scry", manifest, members))


def test_a_newer_bundle(tmp_path):
    with pytest.raises(scry.BundleError, match="newer than this scry.*version 99.*Upgrade"):
        scry.load(rezip(tmp_path / "k.scry", {"format": "scry-bundle", "version": 99}, {}))


def test_a_member_cannot_be_outside_the_bundle(parts, tmp_path):
    manifest, members = parts
    put(manifest, members, "../outside.spv", b"")
    with pytest.raises(scry.BundleError, match="lists '../outside.spv' wrongly"):
        scry.load(rezip(tmp_path / "k.scry", manifest, members))


def test_a_zip_bomb(parts, tmp_path):
    manifest, members = parts
    name = manifest["kernels"]["square"]["spirv"]
    members[name] = bytes(archives.MAX_MEMBER_BYTES + 1)
    path = rezip(tmp_path / "k.scry", manifest, members, zipfile.ZIP_DEFLATED)
    with pytest.raises(scry.BundleError, match="too large.*unpacks to 67,108,865 bytes"):
        scry.load(path)
    # One that understates its size is unpacked no further than it says.
    honest = struct.pack("<I", archives.MAX_MEMBER_BYTES + 1)
    path.write_bytes(path.read_bytes().replace(honest, struct.pack("<I", 100)))
    with pytest.raises(scry.BundleError, match="damaged"):
        load_all(path)


def test_one_member_named_over_and_over(parts, tmp_path, monkeypatch):
    manifest, members = parts
    put(manifest, members, "source/0.txt", bytes(1000))
    sources = manifest["kernels"]["advance"]["sources"]
    sources += [{"name": str(number), "text": "source/0.txt"} for number in range(100)]
    monkeypatch.setattr("scry._bundles.records.MAX_KERNEL_BYTES", 50_000)
    with pytest.raises(scry.BundleError, match="too large.*the kernel 'advance'"):
        load_all(rezip(tmp_path / "k.scry", manifest, members))


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [
        ("MAX_BYTES", 1000, "the file has"),
        ("MAX_BYTES", 30_000, "it unpacks to"),
        ("MAX_MEMBERS", 5, "members"),
    ],
)
def test_the_other_limits(parts, tmp_path, monkeypatch, limit, value, message):
    path = rezip(tmp_path / "k.scry", *parts, zipfile.ZIP_DEFLATED)
    monkeypatch.setattr(archives, limit, value)
    with pytest.raises(scry.BundleError, match=f"too large.*{message}"):
        scry.load(path)


def survives(path):
    """Whether it loads. Anything but a ScryError fails the test."""
    try:
        for kernel in scry.load(path).values():
            repr((kernel, kernel.bindings, kernel.constants))
            kernel.specialize(dict.fromkeys(kernel.constants, 2))
    except scry.ScryError:
        return False
    return True


def test_fuzzed_bytes(parts, tmp_path):
    rng, path = random.Random(1), tmp_path / "k.scry"
    originals = [VERSION_1.read_bytes(), rezip(path, *parts, zipfile.ZIP_DEFLATED).read_bytes()]
    outcomes = set()
    for _ in range(200):
        data = bytearray(rng.choice(originals))
        headers = [found.start() for found in re.finditer(b"PK", data)]
        for _ in range(rng.randint(1, 3)):
            at = rng.choice([rng.randrange(len(data)), rng.choice(headers) + rng.randrange(46)])
            data[at % len(data)] = rng.choice([0, 1, 255, rng.randrange(256)])
        path.write_bytes(data)
        outcomes.add(survives(path))
    assert outcomes == {False, True}


def test_fuzzed_manifests(parts, tmp_path):
    rng = random.Random(2)
    junk = [None, True, -1, 0, 2**70, 1e308, "", "nan", "wgsl", "bool", "\ud800", [], {}, [[]]]
    junk += list(parts[1])[::4]
    outcomes = set()
    for _ in range(300):
        manifest, members = copy.deepcopy(parts[0]), dict(parts[1])
        name = rng.choice(NAMES)
        manifest["kernels"] = {name: manifest["kernels"][name]}
        if rng.random() < 0.3:
            record = manifest["kernels"][name]
            member = rng.choice([record["spirv"], *list(record.get("wgsl", {}).values())[::2]])
            data = bytearray(members[member])
            data[rng.randrange(len(data))] = rng.randrange(128)
            put(manifest, members, member, bytes(data))
        else:
            holder, key = manifest, rng.choice([*manifest, *["kernels"] * 9])
            while isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.9:
                holder = holder[key]
                key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            holder[key] = rng.choice(junk)
        outcomes.add(survives(rezip(tmp_path / "k.scry", manifest, members)))
    assert outcomes == {False, True}
