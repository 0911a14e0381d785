// What the kernels of a product c = a @ b share. a is m x k and b is k x n, and sums are of T.
// Along z lie the matrices of a stack and, for each, `slices` ranges of k, each with a c of its own.

#extension GL_EXT_control_flow_attributes : require
#include "../include/cells.glsl"

layout(binding = 0) buffer C { C_CELL c[]; };
layout(binding = 1) readonly buffer A { A_CELL a[]; };
layout(binding = 2) readonly buffer B { B_CELL b[]; };
layout(push_constant) uniform Parameters {
    uint m;
    uint n;
    uint k;
    uint slices;
    uint slice_depth;
    uint a_stride;  // From one matrix to the next, in cells; 0 repeats it.
    uint b_stride;
    uvec2 c_strides;  // From row to row, and from column to column. Some kernels ignore them.
};

#define MATRIX (gl_WorkGroupID.z / slices)
#define SLICE_START (gl_WorkGroupID.z % slices * slice_depth)
#define SLICE_DEPTH min(k - SLICE_START, slice_depth)
#define C_PLACE(row, column) (gl_WorkGroupID.z * m * n + (row) * c_strides.x + (column) * c_strides.y)

// Sets a cell of c, which is held as a C_HELD.
void put(uint place, C_HELD sums) {
#if ACCUMULATE
    sums += C_HELD(LOAD_C(c[place]));
#endif
    c[place] = STORE_C(sums);
}
