"""Whether SPIR-V is valid for Vulkan. `cached` is the way in, and `validator` does the work."""
