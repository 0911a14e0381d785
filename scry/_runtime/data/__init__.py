"""Host data and shader types: dtypes, conversion, type checks and packing."""
