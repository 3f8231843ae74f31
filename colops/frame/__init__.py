"""`Column` and `Table`, and the functions that make them."""
