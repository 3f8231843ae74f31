"""The three DELTA encodings, which share their blocks of differences."""
