"""The exceptions that colops raises."""


class ColopsError(Exception):
    """The base of colops's own errors."""


class OutOfBoundsError(ColopsError, IndexError):
    """An index lies outside `[-n, n)`."""


class NullValueError(ColopsError, ValueError):
    """A null was headed for an array, which cannot hold one."""


class ParquetError(ColopsError, ValueError):
    """A Parquet file or page is damaged, or uses something that colops does not read."""


class DataError(ColopsError, ValueError):
    """Values do not have the shape or range that the call needs."""
