"""Bundles on disk, and the other places that a library's kernels come from."""
