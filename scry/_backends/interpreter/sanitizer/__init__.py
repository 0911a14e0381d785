"""Observers that find the bugs in a shader, and the device that runs with them."""
