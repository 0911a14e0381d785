// Where running workgroups leave values for each other. A value takes two words, each with half
// of its bits and a flag above them, so that they need no fence.

#extension GL_KHR_memory_scope_semantics : require

layout(binding = 2) buffer Board { uint board[]; };

#define RELAXED gl_ScopeDevice, gl_StorageSemanticsNone, gl_SemanticsRelaxed
const uint HALF = 0xFFFFu;

void post(uint at, uint value, uint flag) {
    atomicStore(board[at], flag | (value & HALF), RELAXED);
    atomicStore(board[at + 1u], flag | value >> 16, RELAXED);
}

// Gives the flags that both halves have.
uint peek(uint at, out uint value) {
    uint low = atomicLoad(board[at], RELAXED), high = atomicLoad(board[at + 1u], RELAXED);
    value = high << 16 | (low & HALF);
    return low & high & ~HALF;
}

uint to_bits(float value) { return floatBitsToUint(value); }
uint to_bits(uint value) { return value; }
float from_bits(uint bits, float like) { return uintBitsToFloat(bits); }
uint from_bits(uint bits, uint like) { return bits; }
#define FROM_BITS(bits) from_bits(bits, T(0))
