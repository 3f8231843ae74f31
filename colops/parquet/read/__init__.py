"""How pages become columns: page tables, batches, loading, decoding and outputs."""
