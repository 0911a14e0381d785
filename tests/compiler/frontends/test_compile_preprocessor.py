"""The WGSL preprocessor, against the C preprocessor where one is installed."""

import re
import shutil
import subprocess

import pytest

from scry._compiler.frontends.files import Includer
from scry._compiler.frontends.wgsl.preprocessor import preprocess
from scry.errors import CompileError


def run(text, defines=()):
    lines = preprocess(Includer("<source>", text, None, ()), defines).output
    return "\n".join(line.text for line in lines)


CONDITIONS = [
    "1 + 2 * 3 == 7",
    "-7 / 2 == -3 && -7 % 2 == -1",
    "1 << 4 | 1 == 17",
    "0x10 == 020 && 16u > 15",
    "0 && 1 / 0",
    "1 || 1 / 0",
    "!defined A && defined(B) && ~0",
    "UNKNOWN",
    "B - 2 - 1 >= 0",
    "3 > 2 > 1",
]
PROGRAMS = [
    "#define A B + 1\n#define B A * 2\nA; B; AB; 1e5A",
    "#define F(x, y) ((x) * y)\nF(F(1, 2), g(3, 4)) F + F (a,\n b) c",
    "#define J(a, b) a ## b\n#define K(a, b) J(a, b)\n#define N 4\nJ(vec, N) K(vec, N) J(,x) J(y,)",
    "#define f(a) a * g\n#define g(a) f(a)\nf(2)(9)",
    "#define E()\n#define P (1)\n#define M -1\nE() P -M a E()b",
    "#define L a \\\n  b\nL __LINE__\n#undef L\nL",
    "#if 0\n#if (\n#bogus\n#else\na\n#endif\n#elif 1\nb\n#elif 1\nc\n#else\nd\n#endif // x",
    "/* #define A 1\n*/ A // B\n  #  define A 2 /* c */\nA\n#ifndef A\nno\n#endif",
    *(f"#define B 2\n#if {condition}\nyes\n#else\nno\n#endif" for condition in CONDITIONS),
]


@pytest.mark.skipif(not shutil.which("cpp"), reason="needs the C preprocessor, cpp")
@pytest.mark.parametrize("text", PROGRAMS)
def test_agrees_with_c(text):
    expected = subprocess.check_output(["cpp", "-P", "-undef", "-w"], input=text, text=True)
    tokens = re.compile(r"\w+|--|\S")
    assert tokens.findall(run(text)) == tokens.findall(expected)


def test_a_given_define_wins_over_the_sources_default():
    assert run("#define N 1\nN\n#undef N\n#define N 3\nN", [("N", "2")]).split() == ["2", "3"]


def test_wgsl_tokens_survive():
    text = "#define T f16\n#define h no\n/* a /* nested */ b */ array<vec4<T>>(1.5h, 0x1p-2f, éT)"
    assert run(text).strip() == "array<vec4<f16>>(1.5h, 0x1p-2f, éT)"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#if 1", "has no #endif"),
        ("#endif", "has no #if"),
        ("#if 1 +", "needs an integer"),
        ("#if (1", r"lacks a '\)'"),
        ("#if 1.5", "needs an integer, not '1.5'"),
        ("#if 1 / 0", "divides by zero"),
        ("#ifdef", "expects one name"),
        ("#define F 2", "redefined"),
        ("#define 1", "expects a name"),
        ("F(1, 2)", "takes 1 arguments, not 2"),
        ("F(1", "no closing"),
        ("#error pick a type", "pick a type"),
        ("#require x", "unknown directive #require"),
        ("#include x", "expects"),
        ("/* open", "never closed"),
    ],
)
def test_faults(text, message):
    with pytest.raises(CompileError, match=f"<source>:2:1: .*{message}"):
        run(f"#define F(x) x\n{text}\n")
