// ## Zero values in constant expressions
struct Plain { a: i32, v: vec2f }
fn test() {
    const a = vec3i().y + Plain().a + array<i32, 2>()[1];    expect(a, 0);
    const b = mat2x2f()[1].x + Plain().v.y + vec4f().zw.x;   expect(b, 0);
    const c = vec2() + vec2(1u, 2u);                         expect(c.y, 2);
    const d = vec4(vec2i(), 3, 4);                           expect(d.z + d[1], 3);
    const e = -vec2i() + max(vec2i(), vec2(-1, 5));          expect(e.y, 5);
    const f = !vec2<bool>();                                 expect(all(f), true);
    const g = vec2f(vec2i());                                expect(g.x, 0);
}

// ## Abstract integers have 64 bits
const big = 1 << 40;
fn test() {
    expect(big >> 38, 4);
    expect((big + 5) % 8, 5);
    expect(0x7fffffffffffffff / 0x100000000, 0x7fffffff);
    expect(-7 / 2 * 10 + -7 % 2, -31);
    expect(-1 >> 40, -1);
    expect((~big & (big | 3)) ^ 1, 2);
    expect(abs(-big) == max(big, 3), true);
    expect(clamp(big, -3, 9) * sign(-big) + min(big, 1), -8);
    expect(dot(vec2(big, 1), vec2(2, 3)) - 2 * big, 3);
    expect(u32(4294967295), 0xffffffff);
    expect(f32(big) / 1e9, 1099);
    expect(select(1, big, true) / big, 1);
    expect(bool(big), true);
}

// ## Abstract floats have 64 bits
fn test() {
    expect((1e300 * 3) / 1e300 + 0.5, 3);
    expect((16777217.0 - 16777216.0) * 4, 4);
    expect(1 / 2 + 1 / 2.0 * 4, 2);
    expect(floor(4294967297.5) - 4294967296, 1);
    expect(i32(1e20), 0x7fffffff);
    expect(u32(-5.5), 0);
    expect(u32(4294967295.0), 0xffffffff);
    expect(7.5 % -2 * 2, 3);
}

// ## Abstract values take the type that their use needs
struct Typed { u: u32, f: f32, v: vec2f, a: array<u32, 2> }
const loose = array(1, 2);
fn halve(x: f32) -> f32 { return x / 2; }
fn returns_abstract() -> vec2f { return vec2(1, 3); }
fn test() {
    let t = Typed(4294967295, 3, vec2(1, 5), loose);
    expect(t.f / 2 * 10 + t.v.y / 2 * 10, 40);
    expect(t.a[1] - 3 > 0, true);
    expect(halve(3) * 2 + returns_abstract().y / 2 * 2, 6);
    var floats: array<f32, 2> = loose;
    floats[0] /= 2;                                          expect(floats[0] * 4, 2);
    expect(array(1, 2.5)[n[0]] / 2 * 4, 2);
    expect(vec3(1, 2u, 3).x - 2u > 0, true);
    expect(select(1, 2.0, n[0] == 1) / 2 * 4, 2);
    expect(max(1, f32(n[0])) / 2 * 4, 2);
    expect(1 << u32(n[31]), 0x80000000);
    expect((1 << u32(n[31])) < 0, true);
    expect(mat2x2(1, 2, 3, 4)[n[1]][n[0]] / 2 * 2, 3);
    expect(countOneBits(-1), 32);
    expect(ldexp(3, n[2]), 12);
}

// ## Nested constant constructors are flattened in order
const inner = vec2(1, 2);
const outer = vec4(vec3(inner, 3).zyx, 4);
const splats = vec4(vec2(5), vec2(6));
const columns = mat2x3f(vec3(vec2(1), 2), vec3f(3));
fn test() {
    expect(dot(outer, vec4(1000, 100, 10, 1)), 3214);
    expect(outer[2] * 10 + splats[2], 16);
    expect(dot(splats.wxzy, vec4(1000, 100, 10, 1)), 6565);
    expect(dot(vec4(inner, inner) * vec4(1, vec3(2)), vec4(1000, 100, 10, 1)), 1424);
    expect(dot(max(vec3(inner, 3), vec3(2)), vec3(100, 10, 1)), 223);
    expect(dot(select(splats, outer, vec4(vec2(true), false, true)), vec4(1000, 100, 10, 1)), 3264);
    expect(dot(vec4i(vec4f(vec2f(inner), vec2(7.5))), vec4(1000, 100, 10, 1)), 1277);
    expect(columns[0][2] * 10 + columns[1].y, 23);
    expect(all(vec3(inner, 3) == vec3(1, vec2(2, 3))), true);
}

// ## const_assert, at either scope
const_assert 1 + 1 == 2;
fn test() {
    const k = 3;
    const_assert(k > 2 && all(vec2(k) == vec2(3)));
    var sized: array<i32, k * 2>;
    sized[5] = k;
    expect(sized[n[5]], 3);
}

// ## A constant that is short-circuited isn't evaluated
const divisor = 0;
const guarded = divisor != 0 && 10 / divisor > 1;
override override_divisor = 0;
override override_guarded = override_divisor == 0 || 10 / override_divisor > 1;
fn test() {
    expect(guarded, false);
    expect(override_guarded, true);
}

// ## A let is not a constant, so it follows the rules of run time
fn test() {
    let zero = 0;
    let least = -2147483648;
    let far = 33u;
    let huge = 3e38f;
    expect(7 / zero + 7 % zero, 7);
    expect(n[7] / zero, 7);
    expect(least / -1, 0x80000000);
    expect(least - 1, 0x7fffffff);
    expect(3 << far, 6);
    expect(extractBits(-1, far, far), 0);
    expect(clamp(n[5], 9, zero), 0);
    if n[0] == 1 { _ = note(i32(huge * huge)); _ = note(i32(sqrt(-huge) / f32(zero))); }
    let beyond = 5;
    var list = array(1, 2);
    if n[0] == 1 { list[beyond] = vec2(1, 2)[beyond] + list[zero - 1]; }
    expect(list[1], 2);
}

// ## Parts of a let, in a module that has overrides
override weight = 2.0;
fn test() {
    let pair = vec2(1.0 / 4, 3);
    let all_of = vec4(0.5, pair, 1);
    let scaled = f32(n[8]) * pair.x + pair.yy * all_of.w + all_of.zx * pair.y;
    expect(scaled.x * weight + all_of[2], 31);
    let parts = array(pair, pair.yx);
    expect(parts[1].x + parts[0][1] * weight, 9);
}

// ## Vectors made of lets, in a module that has overrides
override spare = 0;
fn test() {
    let zeros = vec2i();
    let padded = vec4(zeros, 3, 4);
    expect(padded[1] * 100 + padded.z * 10 + padded.w + spare, 34);
    expect(vec4(vec2i(), spare + 3, 4).z, 3);
}

// ## A choice between lets, in a module that has overrides
override nothing = 0;
fn test() {
    let pair = vec2(1, 2);
    let nested = vec3(pair, 3);
    expect(select(nested, nested.zyx, true).x + nothing, 3);
}

// ## A choice between splats and zero values
fn test() {
    const a = select(vec3(1), vec3(2), vec3(true, false, true));     expect(a.x * 10 + a.y, 21);
    const b = select(vec2i(), vec2(5, 6), vec2(true));               expect(b.y, 6);
    const c = select(vec2(1.5), vec2f(), vec2<bool>());              expect(c.y * 2, 3);
}

// ## Constant calls of modf and frexp
const split = modf(-2.5);
const binary = frexp(vec2(8f, 0.75f));
fn test() {
    const local = frexp(48.0);
    let kept = split;
    var changing = local;
    changing.exp += n[1];
    expect(split.whole * 10 + kept.fract * 2, -21);
    expect(binary.exp[n[0]] * 10 + binary.exp.y, 40);
    expect(changing.exp, 7);
    expect(array(split, modf(1.25))[n[1]].fract * 4, 1);
    expect(select(0, 1, (modf(0.5)).fract == 0.5), 1);
}

// ## Built-in functions where only a constant may stand
const bits = bitcast<u32>(1f) >> 28;
struct Spaced { @size(u32(ldexp(1.0, 4))) a: i32 }
fn test() {
    var list: array<i32, unpack4xU8(0x0300).y + u32(mix(0.0, 4.0, 0.25))>;
    list[bits] = Spaced(5).a;
    const_assert determinant(transpose(mat2x2(1, 2, 3, 4))) == -2;
    switch n[6] {
        case i32(smoothstep(0.0, 2.0, 1.0) * 12): { _ = note(list[3]); }
        default { }
    }
    expect(noted(), 5);
}

// ## A built-in function sees the nearest declaration of its argument
const amount = 0.25;
fn blend(amount: f32) -> f32 { return mix(0, 8, amount); }
fn test() {
    expect(mix(0, 8, amount), 2);
    expect(blend(1), 8);
    {
        const amount = amount * 2;
        expect(mix(0, 8, amount), 4);
        let copy = amount;
        var amount_later = mix(copy, 2, amount) * 4;
        expect(amount_later, 5);
    }
    for (var amount = mix(0f, 4f, amount); amount < 2; amount += 1) { _ = note(i32(mix(0, 7, amount))); }
    expect(noted() * 10 + i32(mix(0, 8, amount)), 72);
}

// ## Constant matrices, arrays and structures
struct Frame { basis: mat2x2f, offsets: array<vec2f, 2> }
const frame = Frame(mat2x2(0, 1, -1, 0), array(vec2(1, 2), vec2(3, 4)));
const turned = frame.basis * frame.offsets[1] + vec2(1.0) * frame.basis;
const doubled = 2 * frame.basis - transpose(frame.basis) * mat2x2f();
fn test() {
    expect(turned.x * 10 + turned.y, -28);
    expect(doubled[n[1]][n[0]], -2);
    expect(frame.offsets[n[1]][n[0]], 3);
}

// ## The sign of zero, and subnormal numbers
fn test() {
    expect(bitcast<u32>(-0f) & 0x7fffffff, 0);
    expect(-0f == f32(n[0]), true);
    expect(1e-45f >= 0, true);
    expect(0x1p-149f * 0x1p100f <= 0x1p-49f, true);
    expect(f32(1e-60) == 0, true);
}

// ## In a function too, an override that is short-circuited isn't evaluated
override period = 0;
fn test() {
    expect(period != 0 && 10 / period > 1, false);
    if period == 0 || 10 % period == 0 { _ = note(1); }
    expect(noted(), 1);
}
