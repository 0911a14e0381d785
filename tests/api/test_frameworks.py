"""`scry.Function` in PyTorch and JAX, on the host and on a GPU if they have one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import scry

POWERS = """dvec2 f(dvec2 x, double scale, int n, out int steps) {
    dvec2 y = x;
    for (steps = 0; steps < n && abs(y.x) < 50; steps++) y = y.yx * x * scale;
    return y;
}"""
TONEMAP = "vec3 f(vec3 c, float exposure) { c *= exposure; return c / (1.0 + c); }"
SQUARES = """#version 450
layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
layout(push_constant) uniform Push { float a; };
void main() { uint i = gl_GlobalInvocationID.x; if (i < y.length()) y[i] = a * x[i] * x[0]; }"""


def tonemap(c, exposure):
    return c * exposure / (1 + c * exposure)


@pytest.fixture(params=["cpu", "cuda"])
def torch(request):
    torch = pytest.importorskip("torch")
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    torch.manual_seed(0)
    with scry.device(request.param):
        torch.set_default_device(request.param)
        yield torch
        torch.set_default_device(None)


def test_gradcheck(torch):
    f = scry.Function(POWERS, "f")
    x = torch.rand(5, 2, dtype=torch.float64, requires_grad=True)
    scale = torch.rand(3, 1, dtype=torch.float64, requires_grad=True)
    n = torch.arange(5, dtype=torch.int32)
    y, steps = f(x, scale, n)
    assert y.device == x.device and steps.tolist() == [[0, 1, 2, 3, 4]] * 3
    assert torch.autograd.gradcheck(
        lambda x, scale: f(x, scale, n)[0], (x, scale), nondet_tol=1e-12
    )
    assert torch.autograd.gradcheck(lambda x: f(x.T.contiguous().T, 0.1, 3)[0], (x,))


def test_opcheck(torch):
    class Calls(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            seen[op] = args
            return op(*args, **kwargs or {})

    f, seen = scry.Function(POWERS, "f"), {}
    with Calls():
        f(torch.rand(5, 2, dtype=torch.float64, requires_grad=True), 1.5, 3)
    op = torch.ops.scry.call.default
    assert set(torch.library.opcheck(op, seen[op]).values()) == {"SUCCESS"}


def test_compile_has_no_graph_break(torch):
    f = scry.Function(TONEMAP, "f")
    shift = scry.Function(
        "struct S { float a; }; S f(S s, sampler2D t, int i) "
        "{ return S(s.a * i + texelFetch(t, ivec2(0), 0).x); }",
        "f",
    )
    picture = scry.image(np.full((1, 1), 2, np.float32))

    def loss(c, exposure, gain):
        shifted = shift({"a": c[:, 0]}, picture, scry.indices(len(c)))["a"]
        return f(f(c.exp(), exposure), exposure=gain).square().sum() + shifted.sum()

    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    for rows, gain in (4, 2.0), (9, 3.0), (11, 4.0):
        c, exposure = torch.rand(rows, 3, requires_grad=True), torch.rand((), requires_grad=True)
        shifted = c[:, 0] * torch.arange(rows) + 2
        expected = tonemap(tonemap(c.exp(), exposure), gain).square().sum() + shifted.sum()
        found = compiled(c, exposure, gain)
        torch.testing.assert_close(found, expected)
        torch.testing.assert_close(
            *(torch.autograd.grad(y, (c, exposure)) for y in (found, expected))
        )


def test_compile_may_come_first(run_python):
    pytest.importorskip("torch")
    script = f"""import scry, torch
f = scry.Function({TONEMAP!r}, "f")
x = torch.ones(2, 3, requires_grad=True)
torch.compile(lambda x: f(x + 2, 1.0).sum(), fullgraph=True)(x).backward()
print(x.grad.sum().item())"""
    assert float(run_python(script, timeout=280)) == 6 / 16


def test_a_kernel_and_its_push_constants(torch):
    f = scry.Kernel(SQUARES).function({"y": "x"})
    x, a = torch.rand(70, requires_grad=True), torch.tensor(1.5, requires_grad=True)
    gradients = (torch.autograd.grad(y.sum(), (x, a)) for y in (f(x, a=a), a * x * x[0]))
    torch.testing.assert_close(*gradients)
    y, pullback = f.vjp(x, a=2.0)
    torch.testing.assert_close(pullback(torch.ones(70))["a"], y.sum() / 2)
    out = torch.empty(70)
    assert f(x.detach(), a=2.0, out=out) is out
    torch.testing.assert_close(out, y)


def test_pytorch_is_refused_a_wrong_gradient(torch):
    x = torch.rand(4, requires_grad=True)
    bits = scry.Function("float f(float x) {\nreturn intBitsToFloat(floatBitsToInt(x) / 2); }", "f")
    assert bits(x.detach()).shape == (4,)
    with pytest.raises(scry.UnsupportedError, match="<source>:2"):
        bits(x)
    square = scry.Function("float f(float x) { return x * x; }", "f")
    (slope,) = torch.autograd.grad(square(x).sum(), x, create_graph=True)
    with pytest.raises(scry.UnsupportedError, match="first-order"):
        slope.sum().backward()


def test_jax_transformations():
    jax = pytest.importorskip("jax")
    f, rng = scry.Function(TONEMAP, "f"), np.random.default_rng(0)
    c, exposure = (jax.numpy.asarray(rng.random(shape, np.float32)) for shape in ((4, 5, 3), 4))
    assert isinstance(f(c, 2.0), jax.Array)

    def results(g):
        slopes = jax.grad(lambda c, exposure: (g(c, exposure) ** 2).sum(), (0, 1))
        return [
            jax.jit(g)(c, 2.0),
            jax.jit(slopes)(c, exposure[0]),
            jax.vmap(g)(c, exposure),
            jax.vmap(g, (1, None))(c, exposure[1]),
            jax.jit(jax.vmap(slopes, (None, 0)))(c, exposure),
            jax.grad(lambda c: jax.vmap(g, (None, 0))(c, exposure).sum())(c),
        ]

    with scry.device("cpu"):
        jax.tree.map(lambda x, y: assert_allclose(x, y, 1e-4), results(f), results(tonemap))
        gradients = f.vjp(c, 2.0)[1](jax.numpy.ones_like(c))
    assert_allclose(gradients["exposure"], (c / (1 + 2 * c) ** 2).sum(), 1e-4)


def test_a_kernel_in_jax():
    jax = pytest.importorskip("jax")
    f, x = scry.Kernel(SQUARES).function({"y": "x"}), jax.numpy.linspace(1, 2, 80).reshape(2, 40)
    found, expected = (
        jax.jit(jax.vmap(jax.grad(lambda x, a, g=g: g(x, a=a).sum(), (0, 1)), (0, None)))(x, 1.5)
        for g in (f, lambda x, a: a * x * x[0])
    )
    jax.tree.map(lambda x, y: assert_allclose(x, y, 1e-4), found, expected)


def test_neither_is_imported_without_its_arrays(run_python):
    script = f"""import sys, scry
scry.Function({TONEMAP!r}, "f").vjp((1, 2, 3), 1)[1](1)
print("torch" in sys.modules or "jax" in sys.modules)"""
    assert run_python(script, SCRY_DEVICE="interpreter") == "False\n"


def test_later_calls_agree_with_the_first(torch):
    source = "float f(float x, float k, float y, out float z, out int n) "
    f = scry.Function(source + "{ z = x * y; n = 1; return k * x * x; }", "f")
    for k in (2.0, 3.0, 4.0):
        x, y = (torch.rand(n, requires_grad=True) for n in (5, 1))
        a, z, _ = f(x, k, y=y)
        found = torch.autograd.grad(a.sum() + z.sum(), (x, y), retain_graph=True)
        torch.testing.assert_close(found, (2 * k * x + y, x.sum()[None]))
        torch.testing.assert_close(torch.autograd.grad(z.sum(), x)[0], y.expand(5))
