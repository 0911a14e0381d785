// Sums, extremes and prefix sums of f32, i32 and u32 over a workgroup of up to 1024 invocations.
// `index` is the local_invocation_index. All invocations must make each call together.
#pragma once

var<workgroup> scry_values: array<u32, 1024>;
var<workgroup> scry_runs: array<u32, 64>;
var<workgroup> scry_count: atomic<u32>;  // WGSL doesn't tell a shader its workgroup's size.

// The fold of the values before this invocation's, and of all. One invocation takes a run of 16.
#define SCRY_SCAN(name, T, combine, identity) \
fn name(value: T, index: u32) -> vec2<T> { \
    let bits = identity;  /* A constant can't be infinite. */ \
    let nothing = bitcast<T>(bits); \
    scry_values[index] = bitcast<u32>(value); \
    if index >= atomicLoad(&scry_count) { atomicMax(&scry_count, index + 1u); } \
    workgroupBarrier(); \
    let count = atomicLoad(&scry_count); \
    if 16u * index < count { \
        var state = nothing; \
        for (var i = 16u * index; i < min(16u * index + 16u, count); i++) { \
            let next = bitcast<T>(scry_values[i]); \
            scry_values[i] = bitcast<u32>(state); \
            state = combine(state, next); \
        } \
        scry_runs[index] = bitcast<u32>(state); \
    } \
    workgroupBarrier(); \
    var found = vec2(nothing); \
    for (var run = 0u; 16u * run < count; run++) { \
        if run == index / 16u { found.x = combine(found.y, bitcast<T>(scry_values[index])); } \
        found.y = combine(found.y, bitcast<T>(scry_runs[run])); \
    } \
    return found; \
}

#define SCRY_ADD(a, b) ((a) + (b))
#define SCRY_OF_TYPE(T, least, most) \
SCRY_SCAN(scry_sum_##T, T, SCRY_ADD, 0u) \
SCRY_SCAN(scry_min_##T, T, min, most) \
SCRY_SCAN(scry_max_##T, T, max, least) \
fn workgroup_sum_##T(value: T, index: u32) -> T { return scry_sum_##T(value, index).y; } \
fn workgroup_min_##T(value: T, index: u32) -> T { return scry_min_##T(value, index).y; } \
fn workgroup_max_##T(value: T, index: u32) -> T { return scry_max_##T(value, index).y; } \
fn workgroup_exclusive_sum_##T(value: T, index: u32) -> T { return scry_sum_##T(value, index).x; } \
fn workgroup_inclusive_sum_##T(value: T, index: u32) -> T { \
    return scry_sum_##T(value, index).x + value; \
}

SCRY_OF_TYPE(f32, 0xff800000u, 0x7f800000u)
SCRY_OF_TYPE(i32, 0x80000000u, 0x7fffffffu)
SCRY_OF_TYPE(u32, 0u, 0xffffffffu)
