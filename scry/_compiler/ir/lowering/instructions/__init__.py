"""The handler of each SPIR-V instruction that isn't control flow."""

from scry._compiler.ir.lowering.context import Handler
from scry._compiler.ir.lowering.instructions import (
    arithmetic,
    composites,
    extended,
    images,
    integers,
    matrices,
    matrix_memory,
    memory,
    subgroups,
    synchronization,
)

HANDLERS: dict[int, Handler] = {
    **arithmetic.HANDLERS,
    **composites.HANDLERS,
    **extended.HANDLERS,
    **images.HANDLERS,
    **integers.HANDLERS,
    **matrices.HANDLERS,
    **matrix_memory.HANDLERS,
    **memory.HANDLERS,
    **subgroups.HANDLERS,
    **synchronization.HANDLERS,
}
