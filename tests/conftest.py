import shutil
import sys
import uuid
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest
import s3_server
import seaweed

import colops
from colops.kernels.moves import concat
from colops.kernels.primitives import ranges as range_copies
from colops.kernels.primitives.ranges import Ranges
from colops.native import sources
from colops.runtime import read_ahead
from colops.runtime.devices.cpu import CpuStream
from colops.runtime.devices.discovery import cuda_module, find_device

sys.path.append(str(Path(__file__).parents[1]))  # for examples/; last, so that it never decides which colops runs
pytest.register_assert_rewrite("helpers", "expression_model")


def pytest_addoption(parser):
    parser.addoption("--devices", help="a comma-separated list; the default is every device present")
    parser.addoption("--no-pool", action="store_true", help="allocate each GPU buffer alone, for compute-sanitizer")
    parser.addoption("--exact-loads", action="store_true", help="avoid harmless reads that initcheck would report")
    parser.addoption("--reads-in-turn", action="store_true", help="never overlap a Loader's reads, for the sanitizer")
    parser.addoption(
        "--simulate",
        nargs="?",
        const=[0],
        type=lambda seeds: [int(seed) for seed in seeds.split(",")],
        metavar="SEEDS",
        help="run on a simulated GPU, once for each of the comma-separated seeds",
    )


def fill_shared_words_first():
    """Ranges that share a word of a new bitmap each clear and set their own bits, which initcheck counts as a read."""
    copy_bits, copy_bytes_and_bits = Ranges.copy_bits, concat.copy_bytes_and_bits

    def fill_ends(call, target, size, filled):
        for word in {bit // 32 for bit in (target, target + size) if size and bit % 32} - filled:
            call.stream.fill(word * 4, 0xA5, 4)
            filled.add(word)

    def fill_and_copy(ranges, source, target, size):
        fill_ends(ranges._call, target, size, vars(ranges).setdefault("filled", set()))
        copy_bits(ranges, source, target, size)

    def fill_and_copy_all(call, sources, targets, sizes):
        filled = set()
        for target, size in zip(targets[..., 1].ravel().tolist(), sizes[..., 1].ravel().tolist(), strict=True):
            fill_ends(call, target, size, filled)
        copy_bytes_and_bits(call, sources, targets, sizes)

    Ranges.copy_bits = fill_and_copy
    concat.copy_bytes_and_bits = range_copies.copy_bytes_and_bits = fill_and_copy_all


def read_in_turn():
    """initcheck takes written bytes for unwritten ones if several threads allocate and launch at once."""
    begin = read_ahead._Maker.begin

    def begin_and_wait(maker, item):
        begin(maker, item)
        maker._work.run()

    read_ahead._Maker.begin = begin_and_wait


def pytest_configure(config):
    if config.getoption("--simulate"):
        import_module("simulator").install()
    if config.getoption("--exact-loads"):
        sources.NVRTC_FLAGS += ("-DEXACT_LOADS=true", "-lineinfo")
        fill_shared_words_first()
        import_module("helpers").spill_all = lambda context: pytest.skip("a spill copies a block's unwritten padding")
    if config.getoption("--reads-in-turn"):
        read_in_turn()
    if config.getoption("--no-pool"):
        import cupy

        # Kernels may read to the end of an aligned 16 bytes that they need part of.
        cupy.cuda.set_allocator(lambda size: cupy.cuda.MemoryPointer(cupy.cuda.Memory(size + -size % 16), 0))
        import_module("helpers").held = lambda stream: pytest.skip("without a pool, a free waits for every stream")


def devices_of(config):
    chosen = config.getoption("--devices") or (config.getoption("--simulate") and "cuda")
    return chosen.split(",") if chosen else ["cpu", "cuda"] if cuda_module() else ["cpu"]


def pytest_report_header(config):
    return f"colops from {colops.__path__[0]}, on {' and '.join(devices_of(config))}"


def pytest_generate_tests(metafunc):
    devices = devices_of(metafunc.config)
    if metafunc.definition.get_closest_marker("gpu"):
        absent = pytest.mark.skipif("cuda" not in devices, reason="needs a GPU")
        devices = [pytest.param("cuda", marks=absent)]
    elif metafunc.definition.get_closest_marker("host"):
        devices = [pytest.param("cpu", marks=pytest.mark.skipif("cpu" not in devices, reason="runs on cpu"))]
    metafunc.parametrize("context", devices, indirect=True)
    if seeds := metafunc.config.getoption("--simulate"):
        metafunc.parametrize("schedule", seeds, indirect=True, ids="seed {}".format)


@pytest.fixture
def schedule(request):
    """On the simulated GPU, seeds the order in which queued work runs."""
    if not request.config.getoption("--simulate"):
        yield
        return
    if request.node.get_closest_marker("unsimulated"):
        pytest.skip("the simulated GPU cannot run it")
    with import_module("simulator").scheduled(request.param, request.node.name):
        yield


@pytest.fixture
def junk(request, monkeypatch):
    """New memory is filled with `junk.byte`, so that no test passes by finding zeros there."""
    setting = SimpleNamespace(byte=0xA5)

    def with_junk(allocate):
        def allocate_junk(stream, size):
            owner, address = allocate(stream, size)
            stream.fill(address, setting.byte, min(size, 2**26))
            return owner, address

        return allocate_junk

    if not request.config.getoption("--no-pool"):  # it would hide everything from initcheck
        for kind in [CpuStream, *([cuda_module().CudaStream] if cuda_module() else [])]:
            monkeypatch.setattr(kind, "allocate", with_junk(kind.allocate))
    return setting


@pytest.fixture(autouse=True)
def context(request, schedule, junk):
    """Every test runs inside a context on each device, and fails if it leaves an error unread."""
    with colops.Context(request.param) as entered:
        cuda = cuda_module() and cuda_module().cupy.cuda
        allocator = cuda and cuda.get_allocator()
        yield entered
        if cuda:
            cuda.set_allocator(allocator)  # importing cuDF puts in one that waits at every free


@pytest.fixture
def xp(context):
    return context.array_module


@pytest.fixture
def tiny_cache(context, monkeypatch):
    """Sends small tables down the paths that are meant for large ones."""
    monkeypatch.setattr(find_device(context.device), "cache_bytes", 512)


@pytest.fixture
def new_context():
    """Makes contexts on idle streams that wait for no other."""

    def make(**options):
        made = colops.Context("cuda", "new", **options)
        made.synchronize()
        return made

    return make


@pytest.fixture
def first(new_context):
    return new_context()


@pytest.fixture
def second(new_context):
    return new_context()


@pytest.fixture
def rows(xp):
    """0 to 999 on the device, ready for any stream. Indices from the host would make a call follow their upload."""
    made = xp.arange(1000)
    colops.synchronize()
    return made


@pytest.fixture(scope="session")
def seaweed_endpoint(tmp_path_factory):
    if not (program := shutil.which("weed")):
        pytest.skip("needs SeaweedFS's `weed` on the PATH")
    with seaweed.running(program, tmp_path_factory.mktemp("seaweed")) as endpoint:
        yield endpoint


@pytest.fixture
def s3(seaweed_endpoint):
    """An empty folder on a real S3 server."""
    return s3_server.Bucket(seaweed_endpoint, f"tests/{uuid.uuid4().hex}")


@pytest.fixture
def server():
    """An S3 server that records requests, and fails them on demand."""
    with s3_server.Server() as running:
        yield running
