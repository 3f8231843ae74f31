"""How columns become pages: row groups, levels, dictionaries, statistics, compression and footers."""
