#version 460
// A product on the CPU, where a workgroup is one vector of GROUP lanes. It makes ROWS rows of
// OWN_COLUMNS vectors. It copies DEPTH rows of b at a time to a panel, which stays in the cache,
// and goes over that with OWN_ROWS rows of sums in registers.

#include "product.glsl"

layout(local_size_x = GROUP) in;

#define LANE gl_LocalInvocationIndex
#define EACH_COLUMN [[unroll]] for (uint j = 0u; j < OWN_COLUMNS; j++)
#define EACH_ROW [[unroll]] for (uint i = 0u; i < OWN_ROWS; i++)

shared T panel[DEPTH][OWN_COLUMNS][GROUP];
shared T totals[ROWS / OWN_ROWS][OWN_ROWS][OWN_COLUMNS][GROUP];

void main() {
    uint top = gl_WorkGroupID.y * ROWS, left = gl_WorkGroupID.x * (OWN_COLUMNS * GROUP) + LANE;
    uint depth = SLICE_DEPTH, strips = (min(m - top, ROWS) + OWN_ROWS - 1u) / OWN_ROWS;
    for (uint done = 0u; done < depth; done += DEPTH) {
        uint layers = min(depth - done, DEPTH), start = SLICE_START + done;
        for (uint layer = 0u; layer < layers; layer++) {
            uint first = MATRIX * b_stride + (start + layer) * n + left;
            EACH_COLUMN {
                T value = T(0);
                if (left + j * GROUP < n) value = T(LOAD_B(b[first + j * GROUP]));
                panel[layer][j][LANE] = value;
            }
        }
        for (uint strip = 0u; strip < strips; strip++) {
            T sums[OWN_ROWS][OWN_COLUMNS];
            EACH_ROW EACH_COLUMN sums[i][j] = T(0);
            for (uint layer = 0u; layer < layers; layer++) {
                T right[OWN_COLUMNS];
                EACH_COLUMN right[j] = panel[layer][j][LANE];
                EACH_ROW {
                    // Not from a local array: the CPU would have to test that its lanes agree.
                    uint row = min(top + strip * OWN_ROWS + i, m - 1u);
                    T weight = T(LOAD_A(a[MATRIX * a_stride + row * k + start + layer]));
                    EACH_COLUMN sums[i][j] += weight * right[j];
                }
            }
            EACH_ROW EACH_COLUMN {
                if (done > 0u) sums[i][j] += totals[strip][i][j][LANE];
                totals[strip][i][j][LANE] = sums[i][j];
            }
        }
    }
    for (uint row = 0u; row < min(m - top, ROWS); row++) {
        uint first = (gl_WorkGroupID.z * m + top + row) * n + left;
        EACH_COLUMN {
            T sum = totals[row / OWN_ROWS][row % OWN_ROWS][j][LANE];
            if (left + j * GROUP < n) put(first + j * GROUP, sum);
        }
    }
}
