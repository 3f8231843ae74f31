"""Where a write goes: files, folders, partitions and object stores."""
