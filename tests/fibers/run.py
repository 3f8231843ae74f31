"""Runs the tests with kernels built as 32 fibers, under ASan and UBSan. Arguments go to pytest."""

import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SITE, FIBERS = ROOT / "build" / "fibers", Path(__file__).with_name("fibers.h")
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-fno-sanitize=nonnull-attribute"]


def build(site=SITE, compiler="g++", options=("-include", FIBERS)):
    """A copy of the package under `site`, with its library built by `compiler` under the sanitizers."""
    sources = runpy.run_path(str(ROOT / "colops/native/sources.py"))
    for stale in [path for path in (site / "colops").rglob("*.*") if path.is_file() and path.suffix != ".so"]:
        stale.unlink()
    shutil.copytree(ROOT / "colops", site / "colops", dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.so"))
    header, library = site / "generated.h", site / "colops/native/libcolops.so"
    text = sources["generated_header"]()
    if library.exists() and header.read_text() == text and library.stat().st_mtime > FIBERS.stat().st_mtime:
        return
    library.unlink(missing_ok=True)
    header.write_text(text)
    flags = [*sources["HOST_FLAGS"], *SANITIZERS, "-O1", "-g1", "-shared", "-fPIC", "-I", site]
    subprocess.run([compiler, *flags, *options, ROOT / "colops/native/host.cpp", "-o", library], check=True)


def runtime_library(name):
    return subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()


def environment():
    return {
        "PYTHONPATH": str(SITE),
        "LD_PRELOAD": f"{runtime_library('libasan.so')} {runtime_library('libstdc++.so')}",
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1:detect_stack_use_after_return=0",
        "ARROW_DEFAULT_MEMORY_POOL": "system",
    }


def main():
    build()
    command = [sys.executable, "-P", "-m", "pytest", "--devices=cpu", "-m", "not large", "--capture=sys", *sys.argv[1:]]
    sys.exit(subprocess.run(command, cwd=ROOT, env=os.environ | environment()).returncode)


if __name__ == "__main__":
    main()
