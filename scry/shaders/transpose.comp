#version 460
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
// Transposes a stack of matrices by square tiles, so that reads and writes both follow rows.

layout(local_size_x = SIDE, local_size_y = GROUP / SIDE) in;
layout(binding = 0) writeonly buffer Result { UNIT result[]; };
layout(binding = 1) readonly buffer X { UNIT x[]; };
layout(push_constant) uniform Parameters {
    uint rows;
    uint columns;
};

const uint STEP = GROUP / SIDE, ITEMS = SIDE / STEP;
shared HELD tile[SIDE][SIDE + 1];  // The padding spreads a column over all banks.

void main() {
    uint across = gl_LocalInvocationID.x, down = gl_LocalInvocationID.y;
    uint top = gl_WorkGroupID.x * SIDE, left = gl_WorkGroupID.y * SIDE;
    uint matrix = gl_WorkGroupID.z * rows * columns;

    HELD own[ITEMS];
    [[unroll]] for (uint item = 0u; item < ITEMS; item++) {
        uint row = min(top + down + item * STEP, rows - 1u);
        own[item] = HELD(x[matrix + row * columns + min(left + across, columns - 1u)]);
    }
    [[unroll]] for (uint item = 0u; item < ITEMS; item++) {
        tile[down + item * STEP][across] = own[item];
    }
    barrier();

    if (top + across >= rows) return;
    [[unroll]] for (uint item = 0u; item < ITEMS; item++) {
        uint column = left + down + item * STEP;
        HELD value = tile[across][down + item * STEP];
        if (column < columns) result[matrix + column * rows + top + across] = UNIT(value);
    }
}
