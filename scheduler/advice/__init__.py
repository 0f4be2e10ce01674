"""Pure arithmetic on measured use: overcommit ratios and recommended sizes."""
