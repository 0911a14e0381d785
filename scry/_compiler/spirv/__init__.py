"""Read, reflect and rewrite SPIR-V. Nothing here knows a device."""
