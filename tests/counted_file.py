"""A file object that says how much of it was read."""

import io


class CountedFile(io.BytesIO):
    bytes_read = 0

    def read(self, size=-1):
        self.bytes_read += len(data := super().read(size))
        return data

    def share_read_by(self, function):
        """Calls the function. Returns its result, and the share of the file's bytes that it read."""
        self.bytes_read = 0
        return function(), self.bytes_read / len(self.getbuffer())
