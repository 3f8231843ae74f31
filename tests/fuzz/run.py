"""Fuzzes the parsers with coverage guidance, under ASan and UBSan. It needs clang, with libFuzzer.

`--runs` is for each target with one lane. Faster targets get more, and slower builds a share (see SHARES).
"""

import argparse
import os
import re
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS))

from seeds import TARGETS, seeds  # noqa: E402

from colops.native import sources  # noqa: E402

FOLDER = TESTS.parent / "build" / "fuzz"
SHARES = {"1 lane": 1, "32 lanes": 1 / 25, "Python": 1 / 8, ("footer", "1 lane"): 4, ("headers", "1 lane"): 3}
# With one lane the radix sort would unroll thousands of checked steps, which clang does not finish in a quarter hour.
CLANG_FLAGS = ["-w", "-mllvm", "-pragma-unroll-threshold=0"]
fibers = runpy.run_path(str(TESTS / "fibers" / "run.py"))


def build(name):
    program, inputs = FOLDER / name.replace(" ", "-"), [TESTS / "fuzz/pages.cpp", TESTS / "fibers/fibers.h"]
    if not program.exists() or any(
        path.stat().st_mtime > program.stat().st_mtime for path in [*inputs, *sources.texts()]
    ):
        lanes = ["-include", inputs[1]] if name == "32 lanes" else []
        flags = [
            *sources.HOST_FLAGS,
            *fibers["SANITIZERS"],
            "-fsanitize=fuzzer",
            "-O1",
            "-g1",
            "-rdynamic",  # pages.cpp finds kernels by their names
            *CLANG_FLAGS,
            "-I",
            FOLDER,
            *lanes,
        ]
        subprocess.run(["clang++", *flags, inputs[0], "-o", program], check=True)
    return [program], {}


def with_python():
    """Atheris follows both the Python and the kernels that it reaches."""
    import atheris

    fibers["build"](
        FOLDER / "site", "clang++", [*CLANG_FLAGS, "-fsanitize=fuzzer-no-link", "-fno-sanitize=function,vptr"]
    )
    places = {"PYTHONPATH": str(FOLDER / "site"), "LD_PRELOAD": f"{atheris.path()}/asan_with_fuzzer.so"}
    return [sys.executable, "-P", TESTS / "fuzz/unpack.py"], fibers["environment"]() | places


def fuzz(target, name, program, options):
    corpus = FOLDER / "corpus" / target
    command, environment = program
    limits = [
        f"-runs={int(options.runs * SHARES.get((target, name), SHARES[name]))}",
        "-timeout=20",
        "-malloc_limit_mb=512",
        "-rss_limit_mb=4096",
    ]
    command = [
        *command,
        corpus,
        *limits,
        f"-seed={options.seed}",
        "-entropic_scale_per_exec_time=1",
        f"-artifact_prefix={FOLDER}/{target}-",
    ]
    environment = os.environ | {"FUZZ_TARGET": target, "ASAN_OPTIONS": "detect_stack_use_after_return=0"} | environment
    done = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
    end = re.search(r"#(\d+)\s+DONE\s+cov: (\d+)", done.stderr)
    if done.returncode or not end:
        print(f"{target}, {name}: FAILED\n{(done.stdout + done.stderr)[-5000:]}", flush=True)
        return None
    print(f"{target}, {name}: {int(end[1]):,} runs, {int(end[2]):,} edges", flush=True)
    return int(end[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=TARGETS, help=", ".join(TARGETS))
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--builds", nargs="+", default=["1 lane", "32 lanes", "Python"])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    for target in options.targets:
        (corpus := FOLDER / "corpus" / target).mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds(target)):
            (corpus / f"seed-{number}").write_bytes(seed)
    (FOLDER / "generated.h").write_text("")
    # The parsers of footers and indexes have no lanes.
    builds = {"unpack": ["Python"], "footer": ["1 lane"], "indexes": ["1 lane"]}
    jobs = [(target, name) for target in options.targets for name in builds.get(target, ["1 lane", "32 lanes"])]
    jobs = [job for job in jobs if job[1] in options.builds]
    with ThreadPoolExecutor(options.jobs) as pool:
        names = sorted({name for _, name in jobs})
        programs = dict(
            zip(names, pool.map(lambda n: with_python() if n == "Python" else build(n), names), strict=True)
        )
        counts = list(pool.map(lambda job: fuzz(*job, programs[job[1]], options), jobs))
    print(f"{sum(filter(None, counts)):,} runs in all")
    sys.exit(None in counts)


if __name__ == "__main__":
    main()
