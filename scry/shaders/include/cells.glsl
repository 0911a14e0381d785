// A cell is what one access moves: WIDTH elements, four wherever the shape allows it.
// EACH_ELEMENT repeats statements with a constant K, and PART(cell) is the K-th element.
//
// A buffer NAME of any dtype is an array of NAME_CELL, and LOAD_NAME and STORE_NAME convert a cell
// to and from the type that the shader computes in. scry/_runtime/data/numbers.py writes those.

#extension GL_EXT_shader_explicit_arithmetic_types : require

#define FOR_ELEMENT(k, statements) { const uint K = k; statements }

#if WIDTH == 4
#define ELEMENT(cell, k) (cell)[k]
#define EACH_ELEMENT(s) FOR_ELEMENT(0u, s) FOR_ELEMENT(1u, s) FOR_ELEMENT(2u, s) FOR_ELEMENT(3u, s)
#define TOTAL(cell) (((cell).x + (cell).y) + ((cell).z + (cell).w))
#else
#define ELEMENT(cell, k) (cell)
#define EACH_ELEMENT(s) FOR_ELEMENT(0u, s)
#define TOTAL(cell) (cell)
#endif

#define PART(cell) ELEMENT(cell, K)
