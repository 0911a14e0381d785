"""IR to LLVM, and on to PTX or host code. Nothing here knows a runtime.

The modules outside a folder serve every target. Only `llvm` imports llvmlite, and only when it is
called.
"""
