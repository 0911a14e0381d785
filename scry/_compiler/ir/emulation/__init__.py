"""Images for devices without texture units: ordinary loads, stores and arithmetic.

The formulas are those of the Vulkan specification's chapters "Images" and "Sampling". They are
written into the function as it is built, so that constants fold and unused channels cost nothing.
"""
