"""Delta and Iceberg tables: from a table's log to the files and the `TableLog` that a scan takes."""
