// How brightly the sun lights each point of a terrain.

struct Params { size: vec2i, sun: vec3f }
var<immediate> params: Params;
@group(0) @binding(0) var<storage, read> heights: array<f32>;
@group(0) @binding(1) var<storage, read_write> light: array<f32>;

fn height(x: i32, y: i32) -> f32 {
    let at = clamp(vec2(x, y), vec2(0), params.size - 1);
    return heights[at.y * params.size.x + at.x];
}

@compute @workgroup_size(16, 8)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let x = i32(id.x);
    let y = i32(id.y);
    if x >= params.size.x || y >= params.size.y { return; }
    let normal = vec3(height(x - 1, y) - height(x + 1, y), height(x, y - 1) - height(x, y + 1), 2);
    light[y * params.size.x + x] = max(dot(normalize(normal), params.sun), 0);
}
