"""What to read: files, partitions, schemas and filters."""
