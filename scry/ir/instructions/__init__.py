"""The handler of each SPIR-V instruction that isn't control flow."""

from scry.ir.context import Handler
from scry.ir.instructions import (
    arithmetic,
    composites,
    extended,
    integers,
    memory,
    subgroups,
    synchronization,
)

HANDLERS: dict[int, Handler] = {
    **arithmetic.HANDLERS,
    **composites.HANDLERS,
    **extended.HANDLERS,
    **integers.HANDLERS,
    **memory.HANDLERS,
    **subgroups.HANDLERS,
    **synchronization.HANDLERS,
}
