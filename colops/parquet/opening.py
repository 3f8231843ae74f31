"""`open_dataset`: from whatever a read takes as its source to a `Dataset`."""

from typing import Any

from .scan.dataset import Dataset, SchemaOptions
from .scan.files import find_files


def open_dataset(source: Any, options: SchemaOptions) -> Dataset:
    return Dataset(find_files(source), options)
