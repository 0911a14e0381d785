// One step of n bodies under gravity.

struct Body { position: vec3f, mass: f32, velocity: vec3f }  // 28 bytes, padded to 32
struct Step { dt: f32, softening: f32 }
var<immediate> params: Step;
@group(0) @binding(0) var<storage, read> before: array<Body>;
@group(0) @binding(1) var<storage, read_write> after: array<Body>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let count = arrayLength(&before);
    if id.x >= count { return; }
    var body = before[id.x];
    var pull = vec3f();
    for (var i = 0u; i < count; i++) {
        let offset = before[i].position - body.position;
        let nearness = inverseSqrt(dot(offset, offset) + params.softening);
        pull += offset * (before[i].mass * nearness * nearness * nearness);
    }
    body.velocity += params.dt * pull;
    body.position += params.dt * body.velocity;
    after[id.x] = body;
}
