#version 460
#extension GL_EXT_control_flow_attributes : require
// Each element from its neighbours, in a grid of three axes. Lengths along x count cells.
//
// A workgroup copies its tile and the halo around it to workgroup memory, applying the edge rule
// as it does. With a halo too large for that, TILED is 0 and neighbours come from the grid.
// The macros are those of elementwise.comp, and BODY reads neighbours with AT.

#include "include/cells.glsl"
#include "include/functions.glsl"

#define CLAMP 0
#define WRAP 1
#define CONSTANT 2

layout(local_size_x = GROUP) in;
layout(binding = 0) writeonly buffer Result { RESULT_CELL result[]; };
layout(binding = 1) readonly buffer Grid { GRID_CELL grid[]; };
OPERANDS
layout(PARAMETERS) uniform Parameters {
    SCALARS  // They come first, where a plan puts each call's own.
    int size_x;
    int size_y;
    int size_z;
    T outside;
};

const uvec3 TILE = uvec3(TILE_X, TILE_Y, TILE_Z);
const uvec3 HALO = uvec3(HALO_X, HALO_Y, HALO_Z);
const uvec3 SPAN = TILE + 2u * HALO;
const uint SPAN_CELLS = SPAN.x * SPAN.y * SPAN.z;
const uint COPIES = (SPAN_CELLS + GROUP - 1u) / GROUP;

uint inside(int at, int size) {
#if EDGE == WRAP
    if (at < 0) return uint(size - 1) - uint(-1 - at) % uint(size);
    return at < size ? uint(at) : uint(at) % uint(size);
#else
    return uint(clamp(at, 0, size - 1));
#endif
}

uint index_of(uvec3 at) { return (at.z * uint(size_y) + at.y) * uint(size_x) + at.x; }

// The cell at an offset from the corner of this workgroup's halo.
CELL fetch(uvec3 offset) {
    ivec3 at = ivec3(gl_WorkGroupID * TILE + offset - HALO);
    uvec3 nearest = uvec3(inside(at.x, size_x), inside(at.y, size_y), inside(at.z, size_z));
    CELL cell = LOAD_GRID(grid[index_of(nearest)]);
#if EDGE == CONSTANT
    if (nearest != uvec3(at)) cell = CELL(outside);
#elif EDGE == CLAMP && WIDTH == 4
    if (at.x < 0) cell = cell.xxxx;
    if (at.x >= size_x) cell = cell.wwww;
#endif
    return cell;
}

// AT takes offsets from the corner of the element's own halo, that along x in elements.
#if TILED
shared CELL tile[SPAN_CELLS];
#define CELL_AT(z, y, x) tile[corner + ((z) * SPAN[1] + (y)) * SPAN[0] + (x)]
#else
#define CELL_AT(z, y, x) fetch(place + uvec3(x, y, z))
#endif
#define AT(z, y, x) ELEMENT(CELL_AT(z, y, ((x) + K) / WIDTH), ((x) + K) % WIDTH)

void main() {
#if TILED
    // All loads are issued before any is waited for.
    CELL copies[COPIES];
    [[unroll]] for (uint copy = 0u; copy < COPIES; copy++) {
        uint j = min(copy * GROUP + gl_LocalInvocationIndex, SPAN_CELLS - 1u);
        copies[copy] = fetch(uvec3(j % SPAN.x, j / SPAN.x % SPAN.y, j / (SPAN.x * SPAN.y)));
    }
    [[unroll]] for (uint copy = 0u; copy < COPIES; copy++) {
        uint j = copy * GROUP + gl_LocalInvocationIndex;
        if (j < SPAN_CELLS) tile[j] = copies[copy];
    }
    barrier();
#endif

    [[unroll]] for (uint item = 0u; item < TILE.x * TILE.y * TILE.z / GROUP; item++) {
        uint j = item * GROUP + gl_LocalInvocationIndex;
        uint x = j % TILE.x, y = j / TILE.x % TILE.y, z = j / (TILE.x * TILE.y);
        uint corner = (z * SPAN.y + y) * SPAN.x + x;
        uvec3 place = uvec3(x, y, z), at = gl_WorkGroupID * TILE + place;
        if (any(greaterThanEqual(at, uvec3(size_x, size_y, size_z)))) continue;
        uint i = index_of(at);
        LOADS
        RESULT cell;
#ifdef WEIGHT
        // Weights in a buffer, for which WIDTH is 1.
        cell = RESULT(0);
        for (uint tap = 0u; tap < TAPS_X * TAPS_Y * TAPS_Z; tap++) {
            uvec3 to = uvec3(tap % TAPS_X, tap / TAPS_X % TAPS_Y, tap / (TAPS_X * TAPS_Y));
            RESULT weight = RESULT(WEIGHT);
            if (weight != RESULT(0)) cell += weight * RESULT(CELL_AT(to.z, to.y, to.x));
        }
#else
        EACH_ELEMENT(BODY PART(cell) = VALUE;)
#endif
        result[i] = STORE_RESULT(cell);
    }
}
