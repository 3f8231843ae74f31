"""`open_dataset`: from whatever a read takes as its source to a `Dataset`."""

from typing import Any

from .scan.dataset import Dataset, SchemaOptions
from .scan.files import Needs, find_files


def open_dataset(
    source: Any, options: SchemaOptions, filesystem: Any = None, storage_options: Any = None, needs: Needs = "nothing"
) -> Dataset:
    return Dataset(find_files(source, filesystem, storage_options, needs), options)
