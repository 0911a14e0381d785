"""Python expressions as GLSL statements. No text of the user's reaches the shader."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from scry import ArgumentError
from scry.ops._functions import (
    CASTS,
    CONSTANTS,
    FUNCTIONS,
    LOGICAL,
    OPERATORS,
    TIMES_ZERO,
    WITH_ITSELF,
    Rule,
)
from scry.ops._numbers import BOOL, FLOAT32, FLOAT64, INT32, INT64, NUMBERS, UINT32, UINT64, Number

_LONGEST = 20_000
_MOST_MULTIPLIED = 8  # A whole power up to this is multiplied out, which is exact more often.
_ZEROS = {f"from_{form}" for s in (0, 1 << 31) for form in (f"bits({s}u)", f"words({s}u, 0u)")}
_ROUNDING = ("floor", "ceil", "trunc", "rint", "round")


class Term(NamedTuple):
    """A GLSL value."""

    code: str
    type: Number
    """The code is of the type that holds this one, or a GLSL bool."""
    real: str | None = None
    """For a Python number, which takes its partner's type: itself as a float, free of overflow."""
    negative: bool = False
    """Whether a Python int may be, so that it can't become a uint32."""


class Parsed(NamedTuple):
    tree: ast.expr
    names: frozenset[str]
    subscripts: tuple[ast.Subscript, ...]
    wide: bool
    """Whether it converts to a type of 64 bits."""

    @property
    def results(self) -> Sequence[ast.expr]:
        return self.tree.elts if isinstance(self.tree, ast.Tuple) else [self.tree]


@lru_cache(maxsize=512)
def parse(op: str, text: str) -> Parsed:
    if len(text) > _LONGEST:
        raise ArgumentError(f"ops.{op}: an expression has at most {_LONGEST:,} characters.")
    try:
        tree = ast.parse(f"({text}\n)", mode="eval").body
        if not (tree.col_offset or tree.lineno > 1):  # It includes the bracket just added.
            tree = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else error
        raise ArgumentError(f"ops.{op}: {text!r} is not a Python expression: {reason}.") from None
    nodes = list(ast.walk(tree))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    names = frozenset(n.id for n in nodes if isinstance(n, ast.Name) and n not in called)
    casts = (CASTS.get(getattr(node, "id", "")) for node in called)
    subscripts = tuple(n for n in nodes if isinstance(n, ast.Subscript))
    return Parsed(tree, names, subscripts, any(each and each.size == 8 for each in casts))


def integer_type(value: int, wide: bool) -> Number | None:
    """The first type that holds it."""
    types = (INT32, UINT32, INT64, UINT64)[: 4 if wide else 2]
    return next((t for t in types if np.iinfo(t.dtype).min <= value <= np.iinfo(t.dtype).max), None)


def as_float32(value: float) -> np.float32:
    """Too large a number becomes infinite, as in NumPy."""
    with np.errstate(over="ignore"):
        return np.float32(max(min(value, 1e39), -1e39))


class Translator:
    """Writes a statement for each node, so that the shader nests no deeper for a long expression.

    `neighbour` gives the term for a subscript, where those are allowed.
    """

    def __init__(
        self,
        op: str,
        operands: Mapping[str, Term],
        wide: bool,
        neighbour: Callable[[ast.Subscript], Term] | None = None,
    ) -> None:
        self._op = op
        self._operands = operands
        self._neighbour = neighbour
        self._wide = wide
        self._real = FLOAT64 if wide else FLOAT32
        self._statements: list[str] = []

    @property
    def statements(self) -> str:
        return " ".join(self._statements)

    def translate(self, tree: ast.expr, wanted: Number | None, truth: Number = UINT32) -> Term:
        """A result as it is held: of type `wanted` if that is given, and of its kind or wider.

        Otherwise a truth value is of type `truth`.
        """
        try:
            term = self._visit(tree)
        except RecursionError:
            raise ArgumentError(f"ops.{self._op}: the expression nests too deeply.") from None
        if term.type is BOOL:
            wanted = wanted or truth
            return Term(f"{wanted.held}({term.code})", wanted)
        if wanted and wanted is not BOOL and (wanted.kind == "f" or _fits(term, wanted)):
            return self._cast(term, wanted)
        return term

    def _refusal(self, node: ast.AST, reason: str) -> ArgumentError:
        return ArgumentError(f"ops.{self._op}: in {ast.unparse(node)!r}, {reason}.")

    def _visit(self, node: ast.expr) -> Term:
        match node:
            case ast.Constant(value=int() | float() as value):
                return self._literal(value)
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as value)):
                return self._literal(-value)
            case ast.Name(id=name):
                return self._operands.get(name) or self._literal(CONSTANTS[name])
            case ast.Subscript() if self._neighbour:
                return self._neighbour(node)
            case ast.BinOp(op=ast.Pow(), right=ast.Constant(value=int(n))) if (
                0 < n <= _MOST_MULTIPLIED
            ):
                product = Rule(" * ".join(["{0}"] * n), "number")
                return self._apply(node, product, [self._visit(node.left)])
            case ast.BinOp():
                return self._operate(node, node.op, self._visit(node.left), self._visit(node.right))
            case ast.UnaryOp():
                return self._operate(node, node.op, self._visit(node.operand))
            case ast.BoolOp(op=op):
                terms = map(self._visit, node.values)
                return reduce(lambda a, b: self._operate(node, op, a, b), terms)
            case ast.Compare():
                sides = [self._visit(side) for side in (node.left, *node.comparators)]
                tests = (
                    self._operate(node, op, *sides[i : i + 2]) for i, op in enumerate(node.ops)
                )
                return reduce(lambda a, b: self._operate(node, ast.And(), a, b), tests)
            case ast.IfExp():
                return self._select(node, *map(self._visit, (node.test, node.body, node.orelse)))
            case ast.Call(func=ast.Name(id=name), keywords=[]):
                return self._call(node, name, [self._visit(argument) for argument in node.args])
            case _:
                raise self._refusal(
                    node, "only numbers, names, operators and plain calls are allowed"
                )

    def _literal(self, value: float) -> Term:
        if isinstance(value, bool):
            return Term(str(value).lower(), BOOL)
        real = f"from_bits({as_float32(value).view(np.uint32)}u)"
        if self._wide:
            bits = int(np.float64(str(value)).view(np.uint64))
            real = f"from_words({bits >> 32}u, {bits & 0xFFFFFFFF}u)"
        if isinstance(value, float) or not (type_ := integer_type(value, self._wide)):
            return Term(real, self._real, real)
        digits = f"{value % (1 << 8 * type_.size)}u{'l' * (type_.size == 8)}"
        return Term(f"{type_.held}({digits})", type_, real, value < 0)

    def _operate(self, node: ast.expr, op: ast.AST, *terms: Term) -> Term:
        rule = LOGICAL.get(type(op)) if all(term.type is BOOL for term in terms) else None
        rule = rule or OPERATORS.get(type(op))
        if rule is None:
            raise self._refusal(node, "the operator is not one that works on elements")
        if any(term.type.kind == "f" for term in terms):
            if terms[1:] == terms[:1]:
                rule = WITH_ITSELF.get(type(op), rule)
            elif isinstance(op, ast.Mult) and any((t.real or t.code) in _ZEROS for t in terms):
                rule = TIMES_ZERO
        if isinstance(op, ast.Pow) and terms[0].real and terms[1].negative:
            rule = rule._replace(takes="float")
        result = self._apply(node, rule, terms)
        return (
            result._replace(negative=True) if result.real and isinstance(op, ast.USub) else result
        )

    def _call(self, node: ast.expr, name: str, terms: list[Term]) -> Term:
        rule = FUNCTIONS.get(name)
        if rule is None and name != "where" and name not in CASTS:
            known = ", ".join(sorted([*FUNCTIONS, *CASTS, "where"]))
            raise self._refusal(node, f"there is no function {name!r}. There are: {known}")
        if rule and name in ("min", "max") and len(terms) > 2:
            return reduce(lambda a, b: self._apply(node, rule, (a, b)), terms)
        arity = rule.arity if rule else 3 if name == "where" else 1
        if len(terms) != arity:
            raise self._refusal(node, f"{name} takes {arity} argument{'s' * (arity > 1)}")
        if name in _ROUNDING and terms[0].type.kind != "f":
            return terms[0]
        if rule:
            return self._apply(node, rule, terms)
        return (
            self._select(node, *terms) if name == "where" else self._convert(terms[0], CASTS[name])
        )

    def _select(self, node: ast.expr, test: Term, *choices: Term) -> Term:
        takes_truth = all(choice.type is BOOL for choice in choices)
        code = f"{self._cast(test, BOOL).code} ? {{0}} : {{1}}"
        return self._apply(node, Rule(code, "bool" if takes_truth else "number"), choices)

    def _apply(self, node: ast.expr, rule: Rule, terms: Sequence[Term]) -> Term:
        type_ = self._common_type(node, rule, terms)
        code = rule.code.format(*(self._cast(term, type_).code for term in terms), type=type_.held)
        result = self._declare(rule.gives or type_, code)
        if result.type is BOOL or not all(term.real for term in terms):
            return result
        real = f"{self._real.held}({result.code})"
        if rule.takes == "number" and type_.kind != "f":
            code = rule.code.format(*(term.real for term in terms), type=self._real.held)
            real = self._declare(self._real, code).code
        return result._replace(real=real, negative=any(term.negative for term in terms))

    def _common_type(self, node: ast.expr, rule: Rule, terms: Sequence[Term]) -> Number:
        if rule.takes == "bool":
            return BOOL
        numbers = [term for term in terms if term.type is not BOOL]
        firm = {term.type for term in numbers if not term.real}
        if floats := {term.type for term in numbers if term.type.kind == "f"}:
            if rule.takes == "integer":
                given = min(floats).name
                raise self._refusal(
                    node, f"the operator takes integers or truth values, not {given}"
                )
            floats &= firm
            mixed = FLOAT64 if FLOAT64 in floats else FLOAT32
            return mixed if len(floats) > 1 else floats.pop() if floats else self._real
        if rule.takes == "float":
            return self._real
        firm |= {
            t.type for t in numbers if t.real and not (firm and all(_fits(t, f) for f in firm))
        }
        if all(term.real for term in numbers) and not any(term.negative for term in numbers):
            return max(firm, key=lambda type_: (type_.size, type_.kind), default=INT32)
        common = NUMBERS[np.result_type(*(type_.dtype for type_ in firm)).name]
        if common.size == 8 and (common.kind == "f" or common not in firm):
            names = " and ".join(sorted(type_.name for type_ in firm))
            raise self._refusal(
                node, f"{names} meet. Convert one with int32(), uint32() or float32()"
            )
        return common

    def _cast(self, term: Term, type_: Number) -> Term:
        """To a type that loses nothing of what an operation needs."""
        if type_.kind == "f" and term.real:
            return Term(f"{type_.held}({term.real})", type_)
        if type_ is term.type:
            return Term(term.code, type_)
        if type_ is BOOL:
            return Term(f"!({term.code} == {term.type.held}(0))", type_)
        return Term(f"{type_.held}({term.code})", type_)

    def _convert(self, term: Term, type_: Number) -> Term:
        small = type_.kind in "iu" and type_.size < 4
        return self._declare(type_, term.code) if small else self._cast(term, type_)

    def _declare(self, type_: Number, code: str) -> Term:
        """A small integer wraps around at each step."""
        name = f"t{len(self._statements)}"
        if type_.kind in "iu" and type_.size < 4:
            code = type_.cast(code, type_)
        self._statements.append(f"{'bool' if type_ is BOOL else type_.held} {name} = {code};")
        return Term(name, type_)


def _fits(term: Term, type_: Number) -> bool:
    """Whether an integer type can stand for a term's. A Python int gives way if it can."""
    if term.type.kind == "f":
        return False
    if term.real and not (term.negative and type_.kind == "u"):
        return term.type in (INT32, type_) or (type_.size == 8 and term.type is not UINT64)
    return bool(np.can_cast(term.type.dtype, type_.dtype))
