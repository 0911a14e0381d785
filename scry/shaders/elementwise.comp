#version 460
// Expressions for each element. scry/ops/_elementwise.py writes these from their syntax tree:
//   OPERANDS, SCALARS  declarations of the buffers, and of the other parameters
//   LOADS, STORES      statements that read each operand for the cell `i`, and write each result
//   BODY               statements that compute one element of each result's cell

#include "include/cells.glsl"
#include "include/functions.glsl"

layout(local_size_x = GROUP) in;
OPERANDS
layout(PARAMETERS) uniform Parameters {
    SCALARS  // They come first, where a plan puts each call's own.
    uint first;
    uint end;
};

void main() {
    uint i = first + gl_GlobalInvocationID.x;
    if (i >= end) return;
    LOADS
    EACH_ELEMENT(BODY)
    STORES
}
