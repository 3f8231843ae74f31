import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.large


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return tmp_path_factory.mktemp("tpch")


def run(name, context, data):
    hidden = {"CUDA_VISIBLE_DEVICES": ""} if context.device == "cpu" else {}
    command = [sys.executable, "-m", f"examples.{name}", "0.01"]
    environment = os.environ | hidden | {"COLOPS_DATA": str(data)}
    done = subprocess.run(command, cwd=Path(__file__).parents[1], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert f"On {context.device}" in done.stdout
    return done.stdout


def test_the_main_job_waits_once(context, data):
    output = run("main_job", context, data)
    assert "Waits: 0 before synchronize(), and 1 after." in output and "equals pyarrow's" in output
