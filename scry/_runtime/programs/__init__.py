"""From a compiled shader to a pipeline on a device."""
