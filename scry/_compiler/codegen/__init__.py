"""IR to LLVM, and on to PTX or host code; and IR to WGSL. Nothing here knows a runtime.

The modules outside a folder serve the LLVM targets. Only `llvm` imports llvmlite, and only when it
is called. `text` serves the targets that are source code.
"""
