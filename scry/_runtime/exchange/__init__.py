"""Sharing memory with other libraries."""
