"""How large the parts of a module may be. Most are the specification's universal limits."""

from scry.errors import CompileError
from scry.spirv.types import MAX_PARTS

MAX_TYPE_DEPTH = 64
MAX_TYPE_PARTS = MAX_PARTS
MAX_MEMBERS = 16_383
MAX_PARAMETERS = 255
MAX_INDEXES = 255
MAX_CASES = 16_383
MAX_NESTING = 1023
MAX_ENTRY_POINTS = 1024
MAX_GROUPED_DECORATIONS = 1 << 20


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise CompileError(f"The SPIR-V module has {count} {what}; the limit is {limit}.")
