"""Pickles of every version load whole and work, and new ones name nothing private."""

import copy
import hashlib
import pickle
import pickletools
import runpy
import typing
import zipfile
from pathlib import Path

import numpy as np
import pytest
from pickle_samples import GLSL, PADDED, PROTOCOLS, errors

import scry
from scry._support import pickles

DATA = Path(__file__).parents[1] / "data"
# Version 0 is release 0.1.0's. They stand for what users have stored, so none is written again.
DIGESTS = ["863d38f00fbe7faf", "7b67294b1b87d021"]
FACTORS = {"glsl": 2, "wgsl": 2, "spirv": 2, "glsl_by_3": 3, "wgsl_by_3": 3}
FACTORS |= {"bundled_glsl": 2, "bundled_wgsl": 2}
ALLOWED = {"scry", "scry.errors", "scry.ops"}
ALLOWED |= {"builtins", "__builtin__", "_codecs", "functools", "numpy"}


@pytest.fixture(params=range(pickles.VERSION + 1), ids="version {}".format)
def folder(request, tmp_path, monkeypatch):
    with zipfile.ZipFile(DATA / f"pickles_{request.param}.zip") as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(params=PROTOCOLS, ids="protocol {}".format)
def load(request, folder):
    return lambda name: pickle.loads((folder / f"{name}.{request.param}.pickle").read_bytes())


def factor_of(kernel):
    x = np.arange(1, 5, dtype=np.int32)
    with scry.device("interpreter"):
        kernel.dispatch(4, x)
    np.testing.assert_array_equal(x, x[0] * np.arange(1, 5))
    return x[0]


def modules_named(data):
    """At protocol 2 each name is one GLOBAL instruction."""
    return {arg.split()[0] for op, arg, _ in pickletools.genops(data) if op.name == "GLOBAL"}


def test_the_fixtures_are_never_written_again():
    files = [DATA / f"pickles_{version}.zip" for version in range(pickles.VERSION + 1)]
    assert [hashlib.sha256(file.read_bytes()).hexdigest()[:16] for file in files] == DIGESTS


def test_kernels_run_and_specialize(load):
    for name, factor in FACTORS.items():
        kernel = load(name)
        assert type(kernel) is scry.Kernel and kernel.language in name
        assert kernel.name.endswith(kernel.language) and kernel.constants == {"FACTOR": factor}
        assert factor_of(kernel) == factor
        assert factor_of(kernel.specialize(FACTOR=5)) == 5
        assert factor_of(pickle.loads(pickle.dumps(kernel))) == factor
    unset = load("wgsl_unset")
    assert unset.constants == {"FACTOR": None} and factor_of(unset.specialize(FACTOR=7)) == 7


def test_hand_written_kernels_keep_their_signature_and_code(load):
    for language in ("ptx", "cuda"):
        for kernel in (load(language), pickle.loads(pickle.dumps(load(language)))):
            assert (kernel.language, kernel.entry) == (language, "scale")
            assert (kernel.workgroup_size, kernel.requires) == ((4, 1, 1), {"cuda"})
            assert len(kernel.bindings) == len(kernel.push_constants.names) == 1
    assert ".entry scale" in load("ptx").ptx()
    assert (kernel.bindings[0].name, kernel.bindings[0].dtype) == ("x", np.int32)
    try:
        assert ".entry scale" in kernel.ptx()
    except scry.UnsupportedError as error:
        pytest.skip(str(error))


def test_libraries_and_typed_modules_open(load, folder):
    assert {name: factor_of(k) for name, k in load("library").items()} == {
        "in_glsl": 2,
        "in_wgsl": 2,
    }
    module, x = runpy.run_path(folder / "kernels.py"), np.ones(4, np.int32)
    with scry.device("interpreter"):
        module["in_glsl"](4, x)
        module["in_wgsl"](4, x)
        assert load("zeros")(np.int32).download().tolist() == [0] * 4
    assert x.tolist() == [4] * 4


def test_records_and_dtypes_are_whole(load):
    padded = scry.Kernel(PADDED)
    limits = scry.Limits((1, 2, 3), 4, (5, 6, 7), *range(8, 17))
    info = scry.DeviceInfo("cuda:0", "A", "cuda", "discrete", 1, 32, limits, frozenset({"f64"}), 2)
    entry = scry.ProfileEntry("glsl", "dispatch", "cpu", 0, 0.5, 0.25, 16)
    records = {"limits": limits, "info": info, "entry": entry, "binding": padded.bindings[0]}
    for name, expected in records.items():
        assert load(name) == expected and vars(load(name)) == vars(expected)
        assert typing.get_type_hints(type(expected)).keys() == vars(expected).keys()
    assert load("push_constants") == padded.push_constants
    dtype, expected = load("dtype"), padded.dtype("bodies")
    assert dtype == expected and dtype["weights"].metadata == expected["weights"].metadata


def test_errors_keep_their_kinds_and_fields(load, folder):
    names = {path.name.partition(".")[0] for path in (folder / "errors").iterdir()}
    assert len(names) >= 17
    plain = {"_CellError": "CompileError", "RefusedError": "DeviceError"}
    plain["TooLargeError"] = "CompileError"
    for name in names:
        error = load(f"errors/{name}")
        assert type(error) is getattr(scry.errors, plain.get(name, name))
        assert str(error) == "the message"
    assert vars(load("errors/CompileError")) == {"file": "a.comp", "line": 3, "column": 4}
    assert vars(load("errors/SanitizerError")) == {"kind": "race", "file": "a.comp", "line": 3}


def test_each_loads_as_a_process_s_first_use_of_scry(folder, run_python):
    script = f"""
        import pathlib, pickle, sys
        for name in ("info", "cuda", "errors/RefusedError", "errors/LimitError", "glsl"):
            data = pathlib.Path({str(folder)!r}, name + ".5.pickle").read_bytes()
            print(type(pickle.loads(data)))
        import scry
        print({{"info", "compiler", "backends"}}.intersection(dir(scry)))
    """
    names = ["DeviceInfo", "Kernel", "errors.DeviceError", "errors.LimitError", "Kernel"]
    assert run_python(script).splitlines() == [*(f"<class 'scry.{n}'>" for n in names), "set()"]


def test_a_pickled_bundle_s_ptx_needs_no_generator(folder, run_python):
    script = f"""
        import pathlib, pickle, sys
        kernel = pickle.loads(pathlib.Path({str(folder)!r}, "bundled_glsl.5.pickle").read_bytes())
        print(".entry" in kernel.ptx(), "llvmlite" in sys.modules)
    """
    assert run_python(script, SCRY_CACHE_DIR=str(folder / "empty")) == "True False\n"


def test_new_pickles_name_only_what_is_public(folder):
    stored = {path: path.read_bytes() for path in folder.rglob("*.2.pickle")}
    values = [*map(pickle.loads, stored.values()), *errors().values(), *scry.devices()]
    values += [getattr(module, name) for module in (scry, scry.ops) for name in module.__all__]
    for value in values:
        assert modules_named(pickle.dumps(value, 2)) <= ALLOWED, value


def test_the_check_of_names_can_fail():
    with zipfile.ZipFile(DATA / "pickles_0.zip") as archive:
        assert "scry.compiler.shader" in modules_named(archive.read("glsl.2.pickle")) - ALLOWED


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_every_protocol_and_copying_work(protocol):
    kernel = scry.Kernel(GLSL, constants={7: 3})
    assert factor_of(pickle.loads(pickle.dumps(kernel, protocol))) == 3
    assert factor_of(copy.deepcopy(kernel)) == 3
    assert pickle.loads(pickle.dumps(kernel.bindings, protocol)) == kernel.bindings


def test_a_newer_version_is_refused(monkeypatch):
    kernel = scry.Kernel(GLSL)
    with monkeypatch.context() as patch:
        patch.setattr(pickles, "VERSION", pickles.VERSION + 1)
        newer = {"Kernel": pickle.dumps(kernel), "Binding": pickle.dumps(kernel.bindings[0])}
    for name, data in newer.items():
        with pytest.raises(scry.UnsupportedError, match=f"pickled {name} is newer.*Upgrade"):
            pickle.loads(data)


def test_the_command_s_released_entry_point_stands():
    from scry._cli import main
    from scry.cli import main as released

    assert released is main


def test_stored_functions_and_actors_run():
    data = (DATA / "functions_and_actors_1.pickle").read_bytes()
    assert modules_named(data) <= ALLOWED
    *functions, actors = pickle.loads(data)
    with scry.device("interpreter"):
        for function in functions:
            result, pullback = function.vjp(np.float32([1, 2]))
            assert result.tolist() == [3, 6] and pullback(1.0)["x"].tolist() == [3, 3]
        with actors.start() as running:
            running.send("triple", 1, 5)
            assert running.receive(60)["n"] == 16
