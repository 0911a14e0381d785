"""Makes well-formed IR from a sequence of calls. It knows nothing of SPIR-V."""
