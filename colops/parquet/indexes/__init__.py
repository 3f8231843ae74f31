"""Where the pages of a chunk lie and what they hold: statistics, page indexes, page headers and bloom filters."""
