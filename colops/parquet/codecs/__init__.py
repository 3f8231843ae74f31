"""The table of codecs, and a file for each."""
