"""LLVM, through llvmlite, which is imported on first use."""

from __future__ import annotations

from functools import cache, lru_cache
from itertools import count
from typing import Any

from scry.errors import UnsupportedError

# llvmlite loses 1.5 KB with each pass builder, and a builder slows a little with each run.
_RUNS_PER_BUILDER = 64
_runs = count()


@cache
def binding() -> Any:
    """`llvmlite.binding`, with every target ready."""
    try:
        import llvmlite.binding as llvm
    except (ImportError, OSError) as error:
        raise UnsupportedError(
            f"Generating machine code needs llvmlite, which can't be imported ({error}). Install "
            "it with `pip install llvmlite` (part of scry's cuda and jit extras)."
        ) from error
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm


def target_machine(triple: str, cpu: str = "", features: str = "", **options: Any) -> Any:
    """`options` are those of llvmlite's `Target.create_target_machine`."""
    target = binding().Target.from_triple(triple)
    return target.create_target_machine(cpu=cpu, features=features, **{"opt": 3, **options})


def parse(text: str, machine: Any) -> Any:
    """A verified module for a machine. Its context is its own, and so is freed with it."""
    llvm = binding()
    head = f'target triple = "{machine.triple}"\ntarget datalayout = "{machine.target_data}"\n'
    module = llvm.parse_assembly(head + text, llvm.create_context())
    module.verify()
    return module


def optimize(module: Any, machine: Any, level: int = 3, *, unroll: bool = True) -> None:
    """Run LLVM's standard passes, less the vectorizers: each target chooses its own vectors.

    The machine is kept for the next run, so the caller keeps it too, and doesn't close it.
    """
    passes = _pass_builder(id(machine), machine, level, unroll, next(_runs) // _RUNS_PER_BUILDER)
    manager = passes.getModulePassManager()
    manager.run(module, passes)
    # The manager's own `close` frees nothing, as its base classes are in the wrong order.
    binding().ffi.lib.LLVMPY_DisposeNewModulePassManger(manager)
    manager.detach()


@lru_cache(maxsize=8)
def _pass_builder(identity: int, machine: Any, level: int, unroll: bool, generation: int) -> Any:
    """`identity`, because machines compare by an address that a freed one passes on."""
    llvm = binding()
    tuning = llvm.create_pipeline_tuning_options(speed_level=level)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_interleaving = False
    tuning.loop_unrolling = unroll
    return llvm.create_pass_builder(machine, tuning)
