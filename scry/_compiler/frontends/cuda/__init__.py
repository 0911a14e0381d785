"""Hand-written kernels, in CUDA C or PTX. They have no SPIR-V, so only CUDA devices run them."""
