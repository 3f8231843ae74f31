import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))  # asv imports this folder alone, and the jobs are in examples/
