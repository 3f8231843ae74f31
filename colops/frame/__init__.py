"""`Column` and `Table`, and their ways in and out."""
