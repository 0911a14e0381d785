// A cell is what one access moves: WIDTH elements, four wherever the shape allows it.
// EACH_ELEMENT repeats statements with a constant K, and PART(cell) is the K-th element.

#define FOR_ELEMENT(k, statements) { const uint K = k; statements }

#if WIDTH == 4
#define cell_float vec4
#define cell_int ivec4
#define cell_uint uvec4
#define ELEMENT(cell, k) (cell)[k]
#define EACH_ELEMENT(s) FOR_ELEMENT(0u, s) FOR_ELEMENT(1u, s) FOR_ELEMENT(2u, s) FOR_ELEMENT(3u, s)
#else
#define cell_float float
#define cell_int int
#define cell_uint uint
#define ELEMENT(cell, k) (cell)
#define EACH_ELEMENT(s) FOR_ELEMENT(0u, s)
#endif

#define PART(cell) ELEMENT(cell, K)
