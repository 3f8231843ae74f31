"""Runs the kernel tests on a GPU under compute-sanitizer. Arguments that are not its own go to pytest."""

import argparse
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
TESTS = (
    *(f"copying/test_{name}.py" for name in ("gather", "scatter", "filter_concat", "packing")),
    *("copying/test_casting.py", "copying/test_explode.py", "copying/test_where.py", "frame/test_accessors.py"),
    *("frame/test_frame.py", "kernels", "keys", "expressions", "parquet/codecs", "parquet/read", "parquet/write"),
    *("parquet/test_decode_page.py", "parquet/test_damage.py", "training/test_loader.py", "external/test_parts.py"),
    *("dataset/scan/test_filters.py", "dataset/scan/test_selected_rows.py"),
)
# pytest's options for each tool.
TOOLS = {
    "memcheck": [],
    "racecheck": ["--reads-in-turn"],
    # A spill copies unwritten padding. `--exact-loads` skips the tests that call `spill_all`, but a limit spills too.
    "initcheck": ["--exact-loads", "--reads-in-turn", "-k", "not spill"],
}


def passes(tool, more):
    sanitizer = ["compute-sanitizer", "--tool", tool, "--target-processes", "all", "--error-exitcode", "1"]
    sanitizer.append("--show-backtrace=device")  # a host backtrace keeps Python's frames, and so their buffers, alive
    if tool == "racecheck":  # it loses track of launches if many are queued
        sanitizer.append("--force-synchronization-limit=1")
    pytest = [sys.executable, "-m", "pytest", "-q", "--devices=cuda", "--no-pool", "-m", "not large", *TOOLS[tool]]
    files = [FOLDER.parent / name for name in TESTS]
    return subprocess.run([*sanitizer, *pytest, "--timeout=180", *files, *more]).returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS)
    options, more = parser.parse_known_args()
    if failed := [tool for tool in options.tools if not passes(tool, more)]:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
