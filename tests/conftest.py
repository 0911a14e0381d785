"""The `device` fixture runs a test on every backend that is present.

SCRY_TEST_DEVICES, a comma-separated list, runs just those and makes a missing one a failure.
SCRY_TEST_VALIDATION=1 insists on Vulkan's validation layer. Any message from it fails a test,
but for one that is known to be false. So does any invalid module that scry's rewrites hand to a
backend or to a Vulkan driver, and any invalid function that a pass over the IR makes.
SCRY_TEST_PROGRAMS names a folder in which to save each program that Vulkan builds.
"""

import contextlib
import functools
import gc
import logging
import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

import scry
from scry._backends import MODULES
from scry._backends.base import Program
from scry._compiler.frontends.validation.validator import find_fault
from scry._compiler.ir import entry
from scry._compiler.spirv.module import Module

REQUIRED = [name for name in os.environ.get("SCRY_TEST_DEVICES", "").split(",") if name]

# A second run of a backend, on the paths that a lesser driver would take.
VARIANTS = {
    "vulkan": {
        "disable": ("push_descriptors", "unified_memory", "robust_access", "synchronization2"),
        "limits": {"storage_alignment": 256, "uniform_alignment": 256},
    },
    "wgpu": {
        "disable": (
            *("immediates", "float_atomics", "timestamps"),
            *("own_formats", "norm16", "float32_filters", "bgra_stores", "border"),
        ),
        "limits": {"storage_alignment": 256, "uniform_alignment": 256},
    },
}
BACKENDS = REQUIRED or [name for name in MODULES if name != "sanitizer"]
DEVICES = BACKENDS + [f"{name}-lesser" for name in VARIANTS if name in BACKENDS]

HAS_LAYER = """
from vulkan import vkEnumerateInstanceLayerProperties as layers
raise SystemExit("VK_LAYER_KHRONOS_validation" not in [layer.layerName for layer in layers()])
"""

# Where the layer (1.4.341) sees no access to a bound buffer, it reports a write that no barrier can
# cover, and calls it a layout transition. This matches only if a barrier for shaders is there.
FALSE_HAZARD = re.compile(
    r"writes to VkBuffer .*\n.*\n"
    r"The current synchronization .*COMPUTE_SHADER_BIT.*, but layout transition does"
)


class Messages(logging.Handler):
    def __init__(self):
        super().__init__()
        self.seen = []

    def emit(self, record):
        if not FALSE_HAZARD.search(record.getMessage()):
            self.seen.append(record.getMessage())


MESSAGES = Messages()


def pytest_configure(config):
    # A background job ignores Ctrl-C, and so would the processes that the tests start.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if "SCRY_CACHE_DIR" not in os.environ:
        folder = os.environ["SCRY_CACHE_DIR"] = tempfile.mkdtemp(prefix="scry-tests-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    wanted = os.environ.get("SCRY_TEST_VALIDATION")
    if wanted is None:
        found = subprocess.run([sys.executable, "-c", HAS_LAYER], capture_output=True, check=False)
        wanted = "0" if found.returncode else "1"
    os.environ["SCRY_VULKAN_VALIDATION"] = wanted
    logging.getLogger("scry.vulkan.validation").addHandler(MESSAGES)


def pytest_collection_finish():
    gc.freeze()  # Or each collection of garbage goes through all the thousands of tests.


def pytest_report_header():
    validating = os.environ["SCRY_VULKAN_VALIDATION"] == "1"
    return f"Vulkan validation: {'on' if validating else 'off; tools/drivers installs the layer'}"


@pytest.fixture(autouse=True)
def validation_messages():
    """What the layer has said during this test. A test that expects a message clears the list."""
    yield MESSAGES.seen
    seen, MESSAGES.seen[:] = list(MESSAGES.seen), []
    assert not seen, "\n\n".join(seen[:3])


@functools.lru_cache(256)
def assert_valid(code):
    fault = find_fault(Module.parse(code), code)
    assert not fault, f"A rewrite made invalid SPIR-V: {fault.reason}"


@pytest.fixture(scope="session", autouse=True)
def validated_rewrites():
    def make(program, *args, **fields):
        initialize(program, *args, **fields)
        if not program.native:
            assert_valid(program.module.to_bytes())

    def build(builder, program, code, *args):
        assert_valid(code)
        return create(builder, program, code, *args)

    def build_and_save(builder, program, sizes=()):
        pipeline = build_pipeline(builder, program, sizes)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / program.key).write_bytes(pickle.dumps((program, sizes)))
        return pipeline

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(entry, "VERIFY_PASSES", True)
        initialize = Program.__init__
        patch.setattr(Program, "__init__", make)
        with contextlib.suppress(OSError):  # There is no Vulkan loader.
            from scry._backends.vulkan.pipeline import PipelineBuilder

            create = PipelineBuilder._create
            patch.setattr(PipelineBuilder, "_create", build)
            if saved := os.environ.get("SCRY_TEST_PROGRAMS"):
                folder, build_pipeline = Path(saved), PipelineBuilder.build
                patch.setattr(PipelineBuilder, "build", build_and_save)
        yield


@pytest.fixture(scope="session")
def open_device():
    """Opens a device by name. Where it is missing, the test is skipped, or fails if required."""

    def open_(name, **options):
        try:
            return scry.device(name, **options)
        except scry.DeviceError as error:
            if name in REQUIRED:
                raise
            pytest.skip(str(error))

    return open_


@pytest.fixture(scope="session")
def lesser_devices():
    return {}


@pytest.fixture(params=DEVICES)
def device(request, open_device, lesser_devices):
    """Each backend in turn, as the default device."""
    name = request.param.removesuffix("-lesser")
    if name == request.param:
        device = open_device(name)
    else:
        if name not in lesser_devices:
            lesser_devices[name] = open_device(name, **VARIANTS[name])
        device = lesser_devices[name]
    with device:
        yield device
    device.synchronize()


@pytest.fixture(params=BACKENDS)
def backend(request, open_device):
    """The name of each backend in turn, for tests that open devices or processes themselves."""
    open_device(request.param)
    return request.param


@pytest.fixture
def own_device(backend):
    """A new device, which the test may limit, close or measure."""
    device = scry.device(backend, limits={})
    with device:
        yield device
    device.close()


@pytest.fixture
def run_python(tmp_path):
    """Runs a script in a new process and gives its output. It must end cleanly and silently."""

    def run(script, timeout=120, **environment):
        path = Path(tempfile.mkdtemp(dir=tmp_path), "script.py")
        path.write_text(textwrap.dedent(script))
        root = str(Path(scry.__file__).parent.parent)
        search = os.pathsep.join(filter(None, [root, os.environ.get("PYTHONPATH")]))
        done = subprocess.run(
            [sys.executable, str(path)],
            env={**os.environ, "PYTHONPATH": search, **environment},
            capture_output=True,
            text=True,
            timeout=timeout,
            check=False,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert "Traceback" not in done.stderr and "VUID" not in done.stderr, done.stderr
        return done.stdout

    return run
