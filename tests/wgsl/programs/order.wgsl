// ## Operands and arguments go left to right
struct Two { a: i32, b: i32 }
fn three(a: i32, b: i32, c: i32) -> i32 { return a + b + c; }
fn test() {
    _ = note(1) + note(2) * note(3);                         expect(noted(), 123);
    _ = three(note(1), note(2), note(3));                    expect(noted(), 123);
    _ = vec3(note(1), note(2), note(3));                     expect(noted(), 123);
    _ = array(note(1), note(2))[note(3) - 3];                expect(noted(), 123);
    _ = Two(note(1), note(2)).b;                             expect(noted(), 12);
    _ = select(note(1), note(2), note(3) > 0);               expect(noted(), 123);
    _ = clamp(note(1), note(2), note(3));                    expect(noted(), 123);
    _ = note(1) > note(2);                                   expect(noted(), 12);
    _ = note(1) << u32(note(2));                             expect(noted(), 12);
    _ = f32(note(1)) * vec2f(f32(note(2)));                  expect(noted(), 12);
    _ = vec3(note(1));                                       expect(noted(), 1);
    _ = vec2(note(1), note(2)).yyxx;                         expect(noted(), 12);
    _ = note(1) % note(2);                                   expect(noted(), 12);
    _ = insertBits(note(1), note(2), u32(note(3)), u32(note(4)));  expect(noted(), 1234);
}

// ## A variable is read where it stands, before a later call changes it
var<private> changed: i32;
var<private> changed_all: array<i32, 2>;
var<private> changed_vector: vec2i;
fn change() -> i32 { changed += 10; changed_all[0] += 10; changed_vector.x += 10; return 0; }
fn first_of(a: i32, b: i32) -> i32 { return a; }
fn increase(p: ptr<function, i32>) -> i32 { *p += 1; return *p; }
fn test() {
    changed = n[1];
    expect(changed + change(), 1);
    expect(change() + changed, 21);
    expect(first_of(changed, change()), 21);
    expect(vec2(changed, change()).x, 31);
    expect(max(changed, change()), 41);
    expect(select(changed, change(), false), 51);
    expect(array(changed, change())[0], 61);
    expect((changed_vector + change()).x, 70);
    var local = n[1];
    expect(local + increase(&local) * 10 + local * 100, 221);
    expect(local << u32(increase(&local)), 16);
}

// ## An element is read after its index is evaluated
var<private> indexed: array<i32, 2>;
var<private> indexed_vector: vec2i;
fn write_then_index() -> i32 { indexed[0] += 5; indexed_vector.x += 5; return 0; }
fn test() {
    expect(indexed[write_then_index()], 5);
    expect(indexed_vector[write_then_index()], 10);
}

// ## An assignment evaluates its left side first
fn test() {
    var a: array<array<i32, 4>, 4>;
    a[note(1)][note(2)] = note(3);                           expect(noted(), 123);
    var v: vec4i;
    v[note(1)] = note(2);                                    expect(noted(), 12);
    expect(a[1][2] + v.y, 5);
}

// ## The index on the left is fixed before the right side changes it
var<private> cursor: i32;
fn advance() -> i32 { cursor += 1; return 7; }
fn test() {
    var a: array<i32, 4>;
    a[cursor] = advance();
    a[cursor] += advance();
    expect(a[0] * 100 + a[1] * 10 + a[2], 770);
}

// ## A compound assignment evaluates its left side once, and reads it before the right side
var<private> compounded: i32;
fn overwrite() -> i32 { compounded = 100; return 1; }
fn test() {
    var a = array(1, 2, 3, 4);
    a[note(1)] += note(2);                                   expect(noted(), 12);
    a[note(2)]++;                                            expect(noted(), 2);
    a[note(3)]--;                                            expect(noted(), 3);
    expect(a[1] * 100 + a[2] * 10 + a[3], 443);
    var v = vec3(1, 2, 3);
    v[note(2)] *= note(5);                                   expect(noted(), 25);
    v[note(1)]++;                                            expect(noted(), 1);
    expect(v.z * 10 + v.y, 153);
    compounded = n[5];
    compounded += overwrite();                               expect(compounded, 6);
}

// ## Each compound assignment
fn test() {
    var x = n[7];
    x *= 2 + 3;   expect(x, 35);
    x -= 50;      expect(x, -15);
    x /= 2;       expect(x, -7);
    x %= 4;       expect(x, -3);
    x <<= 2;      expect(x, -12);
    x >>= 1;      expect(x, -6);
    x &= 0xff;    expect(x, 250);
    x |= 1;       expect(x, 251);
    x ^= 0xf;     expect(x, 244);
    x <<= u32(n[33]);  expect(x, 488);
    x /= n[0];    expect(x, 488);
    x %= n[0];    expect(x, 0);
    var b = x == 0;
    b &= x > 0;   expect(b, false);
    b |= true;    expect(b, true);
    var u = u32(n[0]);
    u--;          expect(u, 0xffffffff);
    u++;          expect(u, 0);
}

// ## Compound assignments that mix shapes
fn test() {
    var v = vec2(n[7], -9);
    v += 1;  v *= 3;  v -= n[2];  v /= 2;  v %= 7;
    expect(v.x * 10 + v.y, 34);
    v <<= vec2(1, 2);                                        expect(v.y, -24);
    var m = mat2x2f(1, 2, 3, f32(n[4]));
    m *= 2;  m += m;  m *= mat2x2f(0, 1, 1, 0);              expect(m[0][1], 16);
    var row = vec2f(1, 1);
    row *= m;                                                expect(row.x * 100 + row.y, 2812);
    m[1] -= vec2(1, 2);  m[n[1]][n[0]] /= 3;                 expect(m[1].x * 10 + m[1].y, 16);
}

// ## && and || skip their right side, and & and | don't
fn yes(digit: i32) -> bool { return note(digit) > 0; }
fn no(digit: i32) -> bool { return note(digit) < 0; }
fn test() {
    expect(no(1) && yes(2), false);                          expect(noted(), 1);
    expect(yes(1) || yes(2), true);                          expect(noted(), 1);
    expect(yes(1) && no(2) && yes(3), false);                expect(noted(), 12);
    expect((no(1) && yes(2)) || (yes(3) && (no(4) || yes(5))), true);  expect(noted(), 1345);
    expect(no(1) & yes(2), false);                           expect(noted(), 12);
    expect(yes(1) | yes(2), true);                           expect(noted(), 12);
    expect(note(1) + i32(no(2) || yes(3)) + note(4), 6);     expect(noted(), 1234);
    expect(select(1, 2, no(1) || no(2)), 1);                 expect(noted(), 12);
    if no(1) && yes(2) { } else if yes(3) || no(4) { _ = note(5); } else if yes(6) { }
    expect(noted(), 135);
    var i = 0;
    while i < 2 && yes(i + 1) { i++; }                       expect(noted(), 12);
    loop { continuing { i--; break if i == 0 || no(7); } }   expect(noted(), 7);
}

// ## A constant side of && and || keeps the other side's effects
const never = false;
override always = true;
fn noisy(digit: i32) -> bool { return note(digit) > 0; }
fn test() {
    expect(never && noisy(1), false);                        expect(noted(), 0);
    expect(true || noisy(1), true);                          expect(noted(), 0);
    expect(true && noisy(1), true);                          expect(noted(), 1);
    expect(noisy(1) && never, false);                        expect(noted(), 1);
    expect(noisy(1) || true, true);                          expect(noted(), 1);
    expect(always || noisy(1), true);                        expect(noted(), 0);
    expect(always && noisy(1), true);                        expect(noted(), 1);
    expect(note(1) * 0, 0);                                  expect(noted(), 1);
    expect(select(note(1), 2, true), 2);                     expect(noted(), 1);
    expect(array(note(1), 5)[1], 5);                         expect(noted(), 1);
}

// ## A let holds a copy, and an argument is a copy
struct Pair { a: array<i32, 2>, b: i32 }
var<private> shared_pair: Pair;
fn read_after_change(copy: Pair) -> i32 { shared_pair.a[1] = 9; return copy.a[n[1]]; }
fn test() {
    var p = Pair(array(n[1], 2), 3);
    let before = p;
    let list = p.a;
    p.a[0] = 7;
    expect(before.a[n[0]] + list[n[0]], 2);
    p = Pair(array(p.b, p.a[0]), p.a[1]);
    expect(p.a[0] * 100 + p.a[1] * 10 + p.b, 372);
    p.a = array(p.a[1], p.a[0]);                             expect(p.a[0] * 10 + p.a[1], 73);
    shared_pair = before;                                    expect(read_after_change(shared_pair), 2);
    var v = vec3(n[1], 2, 3);
    v = v.zxy;                                               expect(v.x * 100 + v.y * 10 + v.z, 312);
    var m = mat2x2f(1, 2, 3, f32(n[4]));
    m = transpose(m);                                        expect(m[0][1] * 10 + m[1][0], 32);
}

// ## A pointer keeps the index that it was made with
fn test() {
    var a = array(1, 2, 3);
    var i = n[1];
    let p = &a[i];
    i = 2;
    *p = 9;  *p += 1;  (*p)++;
    expect(a[1] * 10 + a[2], 113);
    let q = &a[note(2)];
    *q = *q + *q;                                            expect(noted() * 10 + a[2], 26);
    let whole = &a;
    whole[0] = 4;                                            expect((*whole)[0] + *&*&a[0], 8);
    var v = vec2(1, 2);
    let pv = &v;
    pv.y = 5;  pv[n[0]] += 2;                                expect(pv.yx.x * 10 + (*pv).x, 53);
}
