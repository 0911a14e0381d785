// Puts the bytes in which `after` differs from `before` into `merged`.

@group(0) @binding(0) var<storage, read> before: array<u32>;
@group(0) @binding(1) var<storage, read> after: array<u32>;
@group(0) @binding(2) var<storage, read_write> merged: array<u32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let i = id.x;
    if i >= arrayLength(&merged) {
        return;
    }
    let difference = before[i] ^ after[i];
    var changed = 0u;
    for (var byte = 0xffu; byte != 0u; byte <<= 8u) {
        changed |= select(0u, byte, (difference & byte) != 0u);
    }
    merged[i] = (after[i] & changed) | (merged[i] & ~changed);
}
