"""Programs that WGSL forbids are refused, and the error names the line at fault."""

import pytest

import scry

PROGRAM = """enable f16;
@group(0) @binding(0) var<storage> given: array<i32>;
@group(0) @binding(1) var<storage, read_write> found: array<i32>;
var<workgroup> counter: atomic<i32>;
@must_use fn twice(x: i32) -> i32 {{ return x * 2; }}
fn nothing() {{ }}
{declaration}
@compute @workgroup_size(1) fn main() {{
    var i = given[0]; var u = u32(i); var f = f32(i); var v = vec3(f); var a = array(i, i);
    {statement}
    found[0] = i;
}}
"""
DECLARATION_LINE, STATEMENT_LINE = 7, 10

STATEMENTS = """
i = missing;
i = u;
i = i + u;
f = f + i;
i = 1.5;
u = -1;
u = -u;
i = 2147483648;
i = 2147483648i;
f = 1e39;
_ = 70000h;
i = 012;
i = i << i;
_ = i < i < i;
_ = true ^ false;
_ = !i;
_ = ~f;
_ = v && v;
_ = v == f;
_ = true + true;
_ = -mat2x2f();
_ = mat2x2f() / mat2x2f();
_ = mat2x3f() * v;
_ = a == a;
f++;
v++;
i += f;
f = v.w;
_ = v.xg;
_ = v.xyzxy;
f = v[3];
i = a[2];
i = a[-1];
i = given[-1];
i = a[f];
_ = i[0];
_ = &v.x;
_ = &1;
_ = *i;
_ = vec3(f, f);
_ = vec2f(i, i);
_ = array<i32, 2>(1);
_ = array(i, f);
_ = mat2x2<i32>();
_ = bitcast<u32>(v);
_ = bitcast<bool>(i);
_ = sin(i);
_ = max(i, f);
_ = max(i);
_ = countOneBits(f);
_ = select(i, i, i);
_ = dot(v, v.xy);
_ = arrayLength(&a);
_ = twice(u);
_ = twice(1, 2);
_ = nothing();
twice(1);
max(i, i);
given[0] = 1;
i = counter;
counter = 1;
atomicAdd(&i, 1);
atomicAdd(&counter, u);
let k = 1; k = 2;
let k = 1; let k = 2;
const k = i;
let k = 1; const c = k;
let k: u32 = i;
var k;
var k: array<i32>;
var k: array<i32, 0>;
var k: array<i32, i>;
var k: atomic<i32>;
var k = &i;
var<private> k: i32;
override k = 1;
let __k = 1;
let class = 1;
if i { }
if true i = 1;
while f { }
break;
continue;
return 1;
discard;
loop { continuing { break; } }
loop { if i > 0 { break; } continuing { continue; } }
loop { if i > 0 { break; } continuing { return; } }
loop { break if true; }
switch i { case 1 { } }
switch i { default { } default { } }
switch i { case 1, 1 { } default { } }
switch i { case 1u { } default { } }
switch i { case i { } default { } }
switch f { default { } }
const_assert 1 > 2;
const_assert i > 0;
_ = dpdx(f);
i = 1 / 0;
i = i / 0;
i = i % 0;
i /= 0;
_ = vec2(i) / vec2(1, 0);
i = i32(-2147483648) / -1i;
i = i32(-2147483648) % -1i;
i = i << 32;
u = u >> 32u;
i = 1i << 31;
u = 0x80000000u << 1;
_ = 9223372036854775807 + 1;
i = 1 << 40;
f = 3e38f * 10f;
f = 1.0 / 0.0;
f = sqrt(-1.0);
f = log(0.0);
f = acos(2.0);
f = exp(1000f);
f = pow(-2.0, 0.5);
_ = normalize(vec2(0.0));
i = clamp(1, 3, 2);
i = extractBits(i, 30, 3);
i = insertBits(i, i, 33, 0);
u = subgroupBroadcast(u, u);
"""

DECLARATIONS = """
fn twice() { }
fn again() { again(); }
fn lacks_return() -> i32 { }
fn may_lack_return(x: bool) -> i32 { if x { return 1; } }
fn wrong_return() -> i32 { return 1u; }
fn same(x: i32, x: i32) { }
fn redeclares(x: i32) { let x = 1; }
fn assigns(x: i32) { x = 1; }
fn takes_runtime_array(x: array<i32>) { }
fn calls_entry() { main(); }
@must_use fn gives_nothing() { }
const circular = circular;
const from_call = twice(1);
let at_module_scope = 1;
var no_space: i32;
var<function> wrong_space: i32;
var<workgroup> initialized: i32 = 1;
var<private> from_buffer = given[0];
var<private> private_atomic: atomic<i32>;
var<workgroup> runtime_sized: array<i32>;
var<storage> unbound: i32;
@group(0) var<storage> half_bound: i32;
@group(0) @binding(2) var<private> bound: i32;
@group(0) @binding(2) var<storage> truth: bool;
@group(0) @binding(2) var<storage, write> write_only: i32;
@group(0) @binding(2) var<uniform> uniform_runtime: array<vec4f>;
@group(0) @binding(2) var<uniform, read_write> written: i32;
@group(0) @binding(-1) var<storage> negative: i32;
struct Empty { }
struct Same { a: i32, a: i32 }
struct Holds { a: Holds }
struct NotLast { a: array<i32>, b: i32 }
struct Odd { @align(3) a: i32 }
struct Small { @size(2) a: i32 }
struct Loose { @align(4) a: vec4f }  @group(0) @binding(2) var<storage> loose: Loose;
struct Repeated { @size(4) @size(4) a: i32 }
alias Circle = Circle;
override vector: vec2f;
override untyped;
@id(1) override a = 1; @id(1) override b = 1;
@id(65536) override far = 1;
override o = 1; const from_override = o;
override o = 1; var<private> sized: array<i32, o>;
@compute fn no_size() { }
@compute @workgroup_size(0) fn empty() { }
@compute @workgroup_size(1.0) fn fractional() { }
@compute @workgroup_size(1) fn returns() -> i32 { return 1; }
@compute @workgroup_size(1) fn plain_parameter(x: i32) { }
@compute @workgroup_size(1) fn mistyped(@builtin(global_invocation_id) x: u32) { }
@compute @workgroup_size(1) fn wrong_stage(@builtin(vertex_index) x: u32) { }
@unknown fn attribute() { }
enable no_such_extension;
requires no_such_feature;
"""

# With k = 0, WGSL refuses each of these when the pipeline is made. With k = 1 it doesn't.
OVERRIDDEN = """
i = 1 / k;
i = i / k;
i = i % k;
"""


def refusal(declaration="", statement="", **options):
    with pytest.raises(scry.CompileError) as caught:
        scry.Kernel(PROGRAM.format(declaration=declaration, statement=statement), **options)
    return caught.value


def test_the_program_is_valid_without_a_fault():
    assert scry.Kernel(PROGRAM.format(declaration="", statement="")).entry == "main"


@pytest.mark.parametrize("statement", STATEMENTS.strip().splitlines())
def test_invalid_statement(statement):
    error = refusal(statement=statement)
    assert error.line == STATEMENT_LINE, str(error)


@pytest.mark.parametrize("declaration", DECLARATIONS.strip().splitlines())
def test_invalid_declaration(declaration):
    error = refusal(declaration=declaration, entry="main")
    assert error.line == DECLARATION_LINE, str(error)


@pytest.mark.parametrize("statement", OVERRIDDEN.strip().splitlines())
def test_invalid_value_of_an_override(statement):
    kernel = scry.Kernel(PROGRAM.format(declaration="override k = 1;", statement=statement))
    with pytest.raises(scry.CompileError) as caught:
        kernel.specialize(k=0)
    assert caught.value.line == STATEMENT_LINE, str(caught.value)
