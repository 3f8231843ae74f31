"""The buffers of a column, and which layout each Arrow type has. Nothing here launches a kernel."""
