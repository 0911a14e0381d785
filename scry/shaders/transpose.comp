#version 460
#extension GL_EXT_control_flow_attributes : require
// Transposes a stack of matrices by square tiles, so that reads and writes both follow rows.

layout(local_size_x = SIDE, local_size_y = GROUP / SIDE) in;
layout(binding = 0) writeonly buffer Result { uint result[]; };
layout(binding = 1) readonly buffer X { uint x[]; };
layout(push_constant) uniform Parameters {
    uint rows;
    uint columns;
};

const uint STEP = GROUP / SIDE, ITEMS = SIDE / STEP;
shared uint tile[SIDE][SIDE + 1];  // The padding spreads a column over all banks.

void main() {
    uint across = gl_LocalInvocationID.x, down = gl_LocalInvocationID.y;
    uint top = gl_WorkGroupID.x * SIDE, left = gl_WorkGroupID.y * SIDE;
    uint matrix = gl_WorkGroupID.z * rows * columns;

    uint own[ITEMS];
    [[unroll]] for (uint item = 0u; item < ITEMS; item++) {
        uint row = min(top + down + item * STEP, rows - 1u);
        own[item] = x[matrix + row * columns + min(left + across, columns - 1u)];
    }
    [[unroll]] for (uint item = 0u; item < ITEMS; item++) {
        tile[down + item * STEP][across] = own[item];
    }
    barrier();

    if (top + across >= rows) return;
    [[unroll]] for (uint item = 0u; item < ITEMS; item++) {
        uint column = down + item * STEP, value = tile[across][column];
        if (left + column < columns) result[matrix + (left + column) * rows + top + across] = value;
    }
}
