"""The two ways to reach `scry._native`: in this process, and in a worker process."""
