#version 460
// One expression for each element. scry/ops/_elementwise.py writes these from its syntax tree:
//   OPERANDS, SCALARS  declarations of the buffers, and of the other parameters
//   LOADS              statements that read each operand for the cell `i`
//   BODY, VALUE        statements that compute one element, and the variable that then holds it

#include "include/cells.glsl"
#include "include/functions.glsl"

layout(local_size_x = GROUP) in;
layout(binding = 0) buffer Result { RESULT result[]; };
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
    RESULT cell;
    EACH_ELEMENT(BODY PART(cell) = VALUE;)
    result[i] = cell;
}
