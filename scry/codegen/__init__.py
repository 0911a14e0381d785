"""IR to LLVM, and on to PTX or host code. Nothing here knows a runtime.

`builder`, `arithmetic`, `transcendental` and `llvm` serve every target. Only `llvm` imports
llvmlite, and only when it is called.
"""
