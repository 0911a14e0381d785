// ## Zero values
struct Mixed { flag: bool, v: vec3u, m: mat2x3f, list: array<vec2f, 2> }
var<private> private_mixed: array<Mixed, 2>;
var<workgroup> workgroup_mixed: array<Mixed, 2>;
fn is_zero(x: Mixed) -> bool {
    return !x.flag && all(x.v == vec3u()) && all(x.m[1] == vec3(0)) && x.list[n[1]].y == 0;
}
fn test() {
    var local: Mixed;
    expect(is_zero(local), true);
    expect(is_zero(Mixed()), true);
    expect(is_zero(array<Mixed, 3>()[n[2]]), true);
    expect(is_zero(private_mixed[n[1]]), true);
    expect(is_zero(workgroup_mixed[n[1]]), true);
    workgroup_mixed[n[0]].flag = true;
    expect(is_zero(workgroup_mixed[0]), false);
    expect(i32() + i32(u32()) + i32(f32()) + i32(bool()), 0);
}

// ## Shadowing
const shade = 1;
alias Shaded = u32;
fn parameter_shadows(shade: i32) -> i32 { { let shade = shade + 1; _ = note(shade); } return shade; }
fn test() {
    expect(shade, 1);
    let shade = shade + 1;
    {
        expect(shade, 2);
        var shade = shade * 2;
        { const shade = 9; expect(shade, 9); }
        expect(shade, 4);
    }
    expect(parameter_shadows(5) * 10 + noted(), 56);
    let Shaded: Shaded = 3;
    let max = max(shade, 7);
    let vec2f = 1;
    var read = 2;
    expect(i32(Shaded) + max + vec2f + read, 13);
}

// ## A module may declare a built-in's name, and in any order
fn test() {
    expect(reflect(later), 12);
    expect(Late(vec2(1, 2)).v.y, 2);
}
fn reflect(x: i32) -> i32 { return x * 2; }
const later = latest + 1;
const latest = 5;
struct Late { v: LateVector }
alias LateVector = vec2<i32>;

// ## Names that other languages reserve, and names beyond ASCII
struct float3 { int: i32, _0: i32, main: i32 }
fn test() {
    let größe = float3(n[1], 2, 3);
    var 变量 = größe.int + größe._0 + größe.main;
    let gl_Position = 1;  let a__b = 2;  let _e1 = 3;
    expect(变量 + gl_Position + a__b + _e1, 12);
}

// ## Comments nest, and templates are told from comparisons
fn test() {
    expect(1 /* a /* b */ + 5 */ + 2, 3);
    let a = n[1];  let b = n[2];
    expect(a < b || b > a, true);
    expect(select(0, 1, (a < b) == (b > a)), 1);
    var nested: array<vec2<i32>,(4>>1)>=array(vec2(1), vec2(2));
    expect(nested[1].x, 2);
    expect(array<i32, 1 << 1>(3, 4,)[1], 4);
    expect(a - -b, 3);
    expect(a+-b*-~a, -3);
    ;;{};
}

// ## Literals
fn test() {
    expect(0X1f + 0xFu, 46);
    expect(0x1.8p1 + 0x.8p+2f + 0x1p-1 * 2, 6);
    expect(0x1.8 * 2, 3);
    expect(1e2 + .5e1 + 1.e0f + 2f + 01.0, 109);
    expect(bitcast<u32>(1.00000017881393421514957253748434595763683319091796875001f * f32(n[1])), 0x3f800001);
    expect(bitcast<u32>(0x1.fffffep127f * f32(n[1])), 0x7f7fffff);
    expect(-2147483648 + n[0], 0x80000000);
    expect(4294967295 + u32(n[0]), 0xffffffff);
}

// ## Constructors and swizzles
fn test() {
    let a = vec2(n[1], 2);
    let b = vec4(a.yx, vec2(3));
    expect(dot(b, vec4(1000, 100, 10, 1)), 2133);
    expect(dot(vec4(4, a, 5).abgr, vec4(1000, 100, 10, 1)), 5214);
    expect(dot(vec4(vec3(a, 7).zzx, 9).wzyx.xyz, vec3(100, 10, 1)), 917);
    expect(b.wzyx[n[3]], 2);
    expect(vec3(vec3u(vec3f(b.xyz))).x, 2);
    let m = mat3x2(vec2f(a), vec2(3, 4), vec2f(5));
    expect(mat3x2f(m)[n[1]].y + m[2][n[0]], 9);
}

// ## Initializers of private variables
struct Start { a: vec2i, b: array<f32, 2> }
override seed = 4;
var<private> from_constant = Start(vec2(1, 2), array(3, 4));
var<private> from_override = vec2(seed * 2, 1).xy;
var<private> from_overrides = array(Start(vec2(seed), array(1, f32(seed) / 8)));
fn test() {
    from_constant.a.y += n[1];
    expect(from_constant.a.y * 10 + i32(from_constant.b[n[1]]), 34);
    expect(from_override.x, 8);
    expect(from_overrides[0].b[1] * 10, 5);
}

// ## The results of modf and frexp are structures
fn test() {
    var parts = modf(f32(n[7]) / -2);
    parts.whole *= 2;
    expect(parts.whole + parts.fract * 2, -7);
    let both = array(frexp(vec2f(f32(n[8]), 0.375)), frexp(vec2f(f32(n[1]))));
    expect(both[n[0]].exp.x * 10 + both[0].exp.y, 39);
}

// ## A phony assignment takes a pointer or any value
var<workgroup> phony: array<atomic<u32>, 2>;
fn test() {
    _ = &phony;  _ = &n;  _ = 1;  _ = vec2(1.5);  _ = n[note(1)];
    expect(noted(), 1);
}
