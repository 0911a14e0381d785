// Atomic updates of an f32 that is kept as the bits of an atomic<u32>. Each gives the old value.
// A minimum or a maximum ignores a `value` that is NaN.
#pragma once

#define SCRY_UPDATE(name, Pointer, updated) \
fn name(place: Pointer, value: f32) -> f32 { \
    let is_number = (bitcast<u32>(value) & 0x7fffffffu) <= 0x7f800000u; \
    var seen = atomicLoad(place); \
    loop { \
        let old = bitcast<f32>(seen); \
        let wanted = bitcast<u32>(updated); \
        if wanted == seen { break; } \
        let found = atomicCompareExchangeWeak(place, seen, wanted); \
        if found.exchanged { break; } \
        seen = found.old_value; \
    } \
    return bitcast<f32>(seen); \
}

#define SCRY_IN_SPACE(suffix, Pointer) \
SCRY_UPDATE(atomic_add_##suffix, Pointer, old + value) \
SCRY_UPDATE(atomic_min_##suffix, Pointer, select(old, value, is_number && value < old)) \
SCRY_UPDATE(atomic_max_##suffix, Pointer, select(old, value, is_number && value > old))

alias scry_InStorage = ptr<storage, atomic<u32>, read_write>;
alias scry_InWorkgroup = ptr<workgroup, atomic<u32>>;
SCRY_IN_SPACE(f32, scry_InStorage)
SCRY_IN_SPACE(f32_workgroup, scry_InWorkgroup)
