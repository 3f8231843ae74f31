"""TPC-H data, generated on first use under data/ or $COLOPS_DATA."""

import os
import shutil
import subprocess
import sys
from pathlib import Path


def data_folder() -> Path:
    folder = Path(os.environ.get("COLOPS_DATA", Path(__file__).parents[1] / "data"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def tpch(table: str, scale: float) -> Path:
    folder = data_folder() / f"scale-{scale:g}"
    if not (folder / f"{table}.parquet").exists():
        program = shutil.which("tpchgen-cli") or Path(sys.executable).with_name("tpchgen-cli")
        subprocess.run([program, "parquet", "-s", str(scale), f"--tables={table}", "-o", folder], check=True)
    return folder / f"{table}.parquet"
