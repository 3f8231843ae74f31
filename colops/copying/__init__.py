"""The public functions that move rows between tables, columns and arrays."""
