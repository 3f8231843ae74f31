import os
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))  # asv imports this folder alone, and the jobs are in examples/
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"  # no benchmark may ask a cloud's metadata service for keys
