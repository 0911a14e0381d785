"""Parts of WGSL that naga lacks or gets wrong, and scry supplies around it."""

import pickle

import numpy as np
import pytest

import scry

X = "@group(0) @binding(0) var<storage, read_write> x: array<i32>;"


def kernel(body, top="", **options):
    return scry.Kernel(f"{top}\n{X} @compute @workgroup_size(1) fn main() {{\n{body} }}", **options)


def run(body, top="", start=(), count=4, **options):
    x = np.array([*start, *[0] * (count - len(start))], np.int32)
    kernel(body, top, **options).dispatch(1, x)
    return x.tolist()


def test_a_variable_in_a_loop_is_new_each_time(device):
    body = """for (var i = 0; i < 2; i++) {
        var n: i32; var a: array<vec2i, 2>; var s: S;
        n += 1; a[i].y += 2; s.a += 4;
        x[i] = n + a[0].y + a[1].y + s.a;
        for (var j: i32; j < 3; j++) { x[2 + i]++; }
    }"""
    assert run(body, "struct S { a: i32 }") == [7, 7, 3, 3]


def test_pointers_to_parts_of_local_variables(device):
    top = """struct S { a: i32, rows: array<vec2i, 3>, m: mat2x2f }
        fn add(p: ptr<function, i32>, n: i32) -> i32 { *p += n; return *p; }
        fn flip(p: ptr<function, vec2i>) { *p = p.yx; }
        fn twice(p: ptr<function, vec2f>) { *p *= 2; }
        fn deeper(rows: ptr<function, array<vec2i, 3>>, at: u32) { flip(&rows[at]); }"""
    body = """var s = S(1, array(vec2(1, 2), vec2(3, 4), vec2(5, 6)), mat2x2f(1, 2, 3, 4));
        var list = array(10, 20, 30); var at = x[0];
        let chosen = &list[at]; at = 0;
        x[0] = add(&s.a, add(chosen, 1)) + list[2];
        deeper(&s.rows, u32(x[1])); flip(&s.rows[0]); twice(&s.m[x[1]]);
        x[1] = s.rows[1].x; x[2] = s.rows[0].x; x[3] = i32(s.m[1].y);"""
    assert run(body, top, start=(2, 1)) == [63, 4, 2, 8]


def test_pointers_to_every_address_space(device):
    source = """requires unrestricted_pointer_parameters;
        struct Tail { count: atomic<u32>, items: array<u32> }
        struct Given { scale: vec2u }
        override size = 4u;
        @group(0) @binding(0) var<storage, read_write> a: Tail;
        @group(0) @binding(1) var<storage, read_write> b: array<u32>;
        @group(0) @binding(2) var<uniform> given: Given;
        var<workgroup> tile: array<u32, size>;
        var<private> own: array<u32, 2>;
        fn last(p: ptr<storage, array<u32>, read_write>, n: u32) { p[arrayLength(p) - 1] = n; }
        fn count(p: ptr<storage, atomic<u32>, read_write>) { atomicAdd(p, 1u); }
        fn share(p: ptr<workgroup, u32>, q: ptr<uniform, vec2u>, n: u32) { *p = n * q.y; }
        fn sum(p: ptr<workgroup, array<u32, size>>, into: ptr<private, u32>) {
            for (var i = 0u; i < size; i++) { *into += p[i]; }
        }
        fn never(p: ptr<storage, u32>) -> u32 { return *p; }
        @compute @workgroup_size(size) fn main(@builtin(local_invocation_index) i: u32) {
            count(&a.count); share(&tile[i], &given.scale, i);
            workgroupBarrier();
            sum(&tile, &own[1]);
            if i == 0 { last(&a.items, own[1]); last(&b, own[0] + 7); }
        }"""
    a, b = scry.zeros(4, np.uint32), scry.zeros(2, np.uint32)
    scry.Kernel(source).dispatch(4, a.untyped(), b, {"scale": (0, 10)})
    assert (a.download().tolist(), b.download().tolist()) == ([4, 0, 0, 60], [0, 7])


def test_a_pointer_that_leaves_its_array_stores_nowhere_else(device):
    top = "struct S { list: array<i32, 2>, after: i32 } fn put(p: ptr<function, i32>) { *p = 9; }"
    body = "var s: S; put(&s.list[x[0]]); put(&s.list[x[1]]); x[2] = s.after;"
    assert run(body, top, start=(2, -1, 5))[2] == 0


def test_functions_whose_end_is_never_reached(device):
    top = """
        fn looped(n: i32) -> i32 { var i = 0; loop { if i >= n { return i; } i += 3; } }
        fn nested(n: i32) -> vec2i {
            if n > 0 { for (;;) { return vec2(n); } } else { return vec2(); }
        }
        fn cases(n: i32) -> i32 {
            loop { switch n { case 0, 1 { break; } default { return 5; } } return 6; }
        }
        fn dead(n: i32) -> i32 { return n; x[0] = 99; }"""
    body = "x[0] = looped(x[0]); x[1] = nested(2).y; x[2] = cases(1); x[3] = dead(8);"
    assert run(body, top, start=(7,)) == [9, 2, 6, 8]


def test_alignment_passes_to_enclosing_structs(device):
    source = """const WIDE = 2 * 16;
        struct Inner { @align(WIDE) a: i32 }
        alias Pair = array<Inner, 2>;
        struct Middle { first: i32, pair: Pair }
        struct Outer { first: i32, middle: Middle, @size(8) next: i32, last: i32 }
        @group(0) @binding(0) var<storage, read_write> o: array<Outer>;
        @compute @workgroup_size(1) fn main() {
            o[1] = Outer(1, Middle(2, Pair(Inner(3), Inner(4))), 5, 6);
        }"""
    words = scry.zeros(80, np.int32)
    scry.Kernel(source).dispatch(1, words.untyped())
    found = {4 * at: value for at, value in enumerate(words.download().tolist()) if value}
    assert found == {160: 1, 192: 2, 224: 3, 256: 4, 288: 5, 296: 6}


def test_uniforms_laid_out_as_storage(device):
    top = """requires uniform_buffer_standard_layout;
        struct One { a: i32 }
        struct U { one: One, list: array<i32, 3>, pairs: array<vec2i, 2> }
        @group(0) @binding(1) var<uniform> u: U;"""
    x = np.array([2, 1, 0, 0], np.int32)
    built = kernel("x[2] = u.list[x[0]] + u.one.a; x[3] = u.pairs[x[1]].y;", top)
    built.dispatch(1, x, scry.upload(np.arange(10, 18, dtype=np.int32)).untyped())
    assert x.tolist() == [2, 1, 23, 17]


def test_push_constants_may_hold_arrays(device):
    top = "struct P { list: array<i32, 3>, v: vec2f } var<immediate> p: P;"
    x = np.array([2, 0], np.int32)
    kernel("x[0] = p.list[x[0]]; let q = p; x[1] = i32(q.v.y);", top).dispatch(
        1, x, list=[4, 5, 6], v=(0, 7)
    )
    assert x.tolist() == [6, 7]


def test_assignment_to_swizzles(device):
    top = """struct S { rgb: vec3i, bar: i32 }
        fn put(p: ptr<function, vec4i>) { p.wz = vec2(7, 8); (*p).xy += vec2(1); }
        fn touch(p: ptr<function, vec4i>) -> vec2i { p.w = 50; return vec2(1, 2); }"""
    body = """var v = vec4i(); put(&v);
        x[0] = v.x + v.z * 10 + v.w * 100;
        v.yx = touch(&v); v.xy <<= vec2(1u); v.zyx.xz *= 3; (v.wz).x++; v.zy[x[1]] -= 1;
        x[1] = v.x; x[2] = v.y; x[3] = v.z; x[4] = v.w;
        var s = S(vec3(1, 2, 3), 4);
        s.rgb = s.rgb.zyx; s.rgb.rgb = s.rgb * 2; s.bar = 5; s.rgb.bg = vec2(0, 9);
        x[5] = s.rgb.x + s.rgb.y * 10 + s.bar * 100;
        for (v.xy = vec2(0, 5); v.x < 3; v.xy += vec2(1, 2)) { if v.x == 1 { continue; } x[6]++; }
        x[7] = v.y;"""
    assert run(body, top, start=(0, 1), count=8) == [781, 12, 1, 24, 51, 596, 2, 11]


def test_a_swizzle_stores_only_its_own_components(device):
    source = """@group(0) @binding(0) var<storage, read_write> v: array<vec4u>;
        @compute @workgroup_size(2) fn main(@builtin(local_invocation_index) i: u32) {
            if i == 0 { v[0].zx = vec2(1, 2); } else { v[0].yw = vec2(3, 4); }
        }"""
    v = np.zeros((1, 4), np.uint32)
    scry.Kernel(source).dispatch(2, v)
    assert v.tolist() == [[2, 3, 1, 4]]


def test_constants_use_any_built_in_function_wherever_they_stand(device):
    top = """enable f16;
        const SIZE = u32(mix(A, 6, 0.25));
        const A = 2.0;
        const PARTS = frexp(vec2(48.0, 0.75));
        const SAME = PARTS;
        alias Word = u32;
        var<private> list: array<i32, SIZE>;
        const_assert (SAME.exp.x) + 1 == 7 && (modf(-1.5)).whole == -1;
        const_assert bitcast<Word>(vec2h(1, -2)) == 0xc0003c00;"""
    body = """const A = 10.0;
        { const A = A + 1; x[0] = i32(mix(A, A + 2, 0.5)); }
        { let A = f32(x[0]); x[1] = i32(mix(A, 0.0, 0.5)); }
        var later = modf(2.5); later = modf(f32(x[0]) / 8);
        let whole = PARTS;
        x[2] = i32(later.fract * 10) + whole.exp.x;
        switch x[3] { case i32(transpose(mat2x2(1, 2, 3, 4))[0][1]) { x[3] = 1; } default {} }"""
    assert run(body, top, start=(0, 0, 0, 3)) == [12, 6, 11, 1]


def test_a_bit_cast_to_infinity_is_left_for_run_time(device):
    assert run("x[0] = i32(bitcast<f32>(0x7f800000u) > 3e38);")[0] == 1


def test_a_function_may_have_the_name_of_a_built_in(device):
    assert (
        run("x[0] = mix(1, 2, 3);", "fn mix(a: i32, b: i32, c: i32) -> i32 { return c; }")[0] == 3
    )


def test_overrides_use_any_built_in_function(device):
    top = """override t: f32; override wide = 8.0;
        override size = u32(mix(0.0, wide, t));
        override safe = size == 0 || 8 / size > 1;
        var<private> bits = bitcast<i32>(wide);"""
    body = """var first = i32(ldexp(t, 3));
        x[0] = i32(size); x[1] = bits >> 23; x[2] = first; x[3] = i32(safe);"""
    assert run(body, top, constants={"t": 0.75}) == [6, 130, 6, 0]
    assert run(body, top, constants={"t": 0.0, "wide": 2.0}) == [0, 128, 0, 1]
    with pytest.raises(scry.ArgumentError, match="'t' has no default"):
        run(body, top)


def test_a_default_that_does_not_compile_can_be_replaced(device):
    top = "override parts = 0; override each = 12 / parts;"
    built = kernel("x[0] = each;", top, constants={"parts": 4})
    x = np.zeros(1, np.int32)
    pickle.loads(pickle.dumps(built)).dispatch(1, x)
    assert (x[0], built.constants["each"]) == (3, 3)
    with pytest.raises(scry.CompileError, match="by zero"):
        kernel("x[0] = each;", top)


def test_a_let_is_not_a_constant(device):
    body = """const c = 2i; let copy = c; var list: array<i32, c + 1>;
        let zero = 0; let far = 33u; let zeros = vec2i();
        x[0] = 7 / zero + o; x[1] = 3 << far; x[2] = vec4(zeros, copy, 4).z;
        if x[3] == 1 { list[far] = 1; }
        let no = vec2<bool>(); let table = array(4, 5);
        x[3] = i32(vec4(no, true, false).z) + table[1];"""
    assert run(body, "override o = 0;") == [7, 6, 2, 6]


def test_a_vector_that_is_constant_in_part_is_not_a_constant(device):
    body = """let n = x[0]; var shifted = vec2(3); shifted <<= vec2(far, u32(n));
        x[0] = (vec3(7) / vec3(vec2(0, n), n)).x; x[1] = (vec2(7) % vec2(n, 0)).y;
        x[2] = shifted.x; x[3] = (vec2(8) >> vec2(34, u32(n))).x;"""
    assert run(body, "override far = 33u;", start=[2]) == [7, 0, 6, 2]
    with pytest.raises(scry.CompileError, match="by zero"):
        kernel("x[0] = (vec2(x[0]) / vec2(0, 1)).y;")


@pytest.mark.parametrize(
    "declaration",
    [
        "const t = array<i32, 5000>({});",
        "const t = array({});",
        "alias T = array<i32, 5000>; var<private> t: T = T({});",
        "fn f() {{}}",
    ],
)
def test_long_tables(device, declaration):
    values = ", ".join(str(n * n) for n in range(5000))
    local = f"const t = array({values});" if declaration.startswith("fn") else ""
    body = f"{local} x[0] = t[x[0]]; x[1] = t[x[1]]; x[2] = t[2047];"
    found = run(body, declaration.format(values), start=(4999, 2046))
    assert found[:3] == [4999**2, 2046**2, 2047**2]


def test_a_value_that_is_indexed_keeps_what_it_had(device):
    top = "var<private> p = array(1, 2, 3); fn at(a: array<i32, 3>) -> i32 { return a[x[7]]; }"
    body = """let one = x[7]; let before = p; p[one] = 5; x[0] = before[one] + before[one + 1];
        for (var i = 0; i < 2; i++) {
            let now = p; p[one] += 10; x[1 + i] = now[one] * 100 + now[one] + at(p);
        }"""
    assert run(body, top, start=[0] * 7 + [1])[:3] == [5, 520, 1540]


def test_a_table_is_not_copied_for_each_access():
    values = ", ".join(str(n * n) for n in range(2000))
    made = kernel(f"const t = array({values}); x[0] = t[x[0]] + t[x[1]] + t[x[2]];")
    pytest.importorskip("llvmlite")
    assert made.ptx().count("st.") == 1


def test_diagnostic_attributes_are_taken_anywhere(device):
    off = "@diagnostic(off, derivative_uniformity)"
    body = f"{off} if x[0] == 0 {off} {{ x[0] = 1; }} {off} loop {off} {{ x[1] = f(); break; }}"
    assert run(body, f"{off} fn f() -> i32 {off} {{ return 2; }}")[:2] == [1, 2]


def test_linear_indices(device):
    source = """requires linear_indexing;
        override wide = 2;
        struct Place { @builtin(workgroup_index) group: u32, @builtin(workgroup_id) id: vec3u }
        @group(0) @binding(0) var<storage, read_write> out: array<vec2u>;
        @compute @workgroup_size(wide, 3)
        fn main(@builtin(global_invocation_index) i: u32, place: Place) {
            out[i] = vec2(place.group, place.id.z);
        }"""
    out = np.zeros((2, 6, 6, 2), np.uint32)
    scry.Kernel(source).dispatch((6, 6, 2), out)
    z, y, x = np.indices((2, 6, 6))
    assert (out[..., 0] == x // 2 + 3 * (y // 3 + 2 * z)).all() and (out[..., 1] == z).all()


def test_doubles_need_no_directive():
    assert "f64" in kernel("x[0] = i32(f64(x[0]) * 1.5lf);").requires


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fn f() -> i32 { loop { break; } }", "must return a value"),
        ("fn f() -> i32 { loop { continuing { break if true; } } }", "must return a value"),
        ("fn f(p: ptr<function, i32>) {} fn g() { var v = 1u; f(&v); }", "ptr<function, u32>"),
        ("fn f(p: ptr<storage, i32>) { *p = 1; } @group(0) @binding(1) var<storage> r: i32; "
         "fn g() { f(&r); }", "read-only"),
        ("fn f(p: ptr<storage, i32, read_write>) {} @group(0) @binding(1) var<storage> r: i32; "
         "fn g() { f(&r); }", "ptr<storage"),
        ("fn f(p: ptr<function, i32>) {} fn g() { var v = 1; f(&v, 2); }", "takes 1 arguments"),
        ("fn f() { var v = vec2i(); v.xx = vec2(1); }", "left-hand side"),
        ("fn f() { var v = vec2i(); v.xy = vec3(1); }", "match|convert"),
        ("fn f() { let v = vec2i(); v.xy = vec2(1); }", "pointer"),
        ("const c = smoothstep(1.0, 1.0, 0.5);", "no value as a constant"),
        ("const c = pack2x16float(vec2(1e6, 0));", "no value as a constant"),
        ("const c = mix(1i, 2i, 3i);", "mix"),
        ("const c = mix(d, 1.0, 0.5); const d = c;", "cyclic"),
        ("override o = 1f; const c = mix(o, 1.0, 0.5);", "override"),
        ("var<immediate> p: i32; fn f() { p = 1; }", "read-only"),
        ("fn f() { @diagnostic(loud, derivative_uniformity) {} }", "severity"),
        ("fn f() { var v = vec2i(; v.xy = 1; }", "expected"),
    ],
)  # fmt: skip
def test_what_is_not_valid_is_refused_at_its_line(line, message):
    with pytest.raises(scry.CompileError, match=message) as caught:
        kernel("", f"\n\n{line}")
    assert caught.value.line == 3


def test_a_line_after_rewritten_ones_keeps_its_number():
    body = "var v = vec2f();\nv\n.yx =\nvec2(mix(1.0,\n2.0, 0.5));\nx[0] = missing;"
    with pytest.raises(scry.CompileError, match="missing") as caught:
        kernel(body)
    assert (caught.value.line, caught.value.column) == (8, 8)


def test_too_many_places_for_pointers_are_refused_by_a_limit():
    top = "alias T0 = i32; fn f0(p: ptr<function, T0>) { *p += 1; }" + "".join(
        f"alias T{n + 1} = array<T{n}, 2>;"
        f"fn f{n + 1}(p: ptr<function, T{n + 1}>) {{ f{n}(&p[0]); f{n}(&p[1]); }}"
        for n in range(26)
    )
    with pytest.raises(scry.CompileError, match="limit"):
        kernel("var v: T26; f26(&v);", top)
