"""Times a new process from `import colops` to its first table, with an empty and then a filled kernel cache."""

import os
import subprocess
import sys
import tempfile

from . import files

PROGRAM = """
import sys, time
start = time.perf_counter()
import colops
colops.read_parquet(sys.argv[1], decompress="device")
colops.synchronize()
print(f"{time.perf_counter() - start:.2f} s")
"""

if __name__ == "__main__":
    path = files.file("10k_rows")
    with tempfile.TemporaryDirectory() as cache:
        for state in ("empty", "filled"):
            print(f"first call, {state} kernel cache: ", end="", flush=True)
            subprocess.run(
                [sys.executable, "-c", PROGRAM, path], env=os.environ | {"CUPY_CACHE_DIR": cache}, check=True
            )
