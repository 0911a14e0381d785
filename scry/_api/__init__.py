"""The public classes and functions, one concept a module. Import them from `scry`."""
