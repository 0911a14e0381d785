"""The suites of `tools/bench`. Each module has `run(report)`."""
