"""Compiles every kernel file with NVRTC, for the oldest GPU supported and for Hopper. Needs CuPy but no GPU."""

import sys
from concurrent.futures import ThreadPoolExecutor

from cupy_backends.cuda.libs import nvrtc

from colops.native import sources

ADDED_BY_CUPY = ("--device-as-default-execution-space", "-ftz=true")


def compile_file(path, architecture):
    program = nvrtc.createProgram(sources.cuda_source(path), path.name, [], [])
    try:
        nvrtc.compileProgram(program, [*sources.NVRTC_FLAGS, *ADDED_BY_CUPY, f"-arch={architecture}"])
    except nvrtc.NVRTCError as error:
        return f"{path.name} for {architecture}: {error}\n{nvrtc.getProgramLog(program)}"
    return nvrtc.getProgramLog(program).strip("\0\n")


if __name__ == "__main__":
    paths = sorted({kernel.path for kernel in sources.kernels().values() if kernel.path.suffix == ".cu"})
    with ThreadPoolExecutor() as pool:
        jobs = [pool.submit(compile_file, path, architecture) for path in paths for architecture in ("sm_75", "sm_90")]
    complaints = [job.result() for job in jobs if job.result()]
    print("\n".join(complaints) or f"NVRTC compiled {len(sources.kernels())} kernels in {len(paths)} files")
    sys.exit(bool(complaints))
