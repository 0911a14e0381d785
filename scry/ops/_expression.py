"""Python expressions as GLSL statements. No text of the user's reaches the shader."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from scry import ArgumentError
from scry.ops._common import DTYPES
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

_LONGEST = 20_000
_MOST_MULTIPLIED = 8  # A whole power up to this is multiplied out, which is exact more often.
_ZEROS = ("from_bits(0u)", f"from_bits({1 << 31}u)")
_ROUNDING = ("floor", "ceil", "trunc", "rint", "round")


class Term(NamedTuple):
    """A GLSL value."""

    code: str
    type: str
    real: str | None = None
    """For a Python int, which takes its partner's type: the same as a float, free of overflow."""
    negative: bool = False
    """Whether a Python int may be, so that it can't become a uint32."""


class Parsed(NamedTuple):
    tree: ast.expr
    names: frozenset[str]
    subscripts: tuple[ast.Subscript, ...]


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
    return Parsed(tree, names, tuple(n for n in nodes if isinstance(n, ast.Subscript)))


def integer_type(value: int) -> str:
    """The first type that holds it."""
    if -(1 << 31) <= value < 1 << 31:
        return "int"
    return "uint" if 0 <= value < 1 << 32 else "float"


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
        neighbour: Callable[[ast.Subscript], Term] | None = None,
    ) -> None:
        self._op = op
        self._operands = operands
        self._neighbour = neighbour
        self._statements: list[str] = []

    def translate(self, tree: ast.expr, wanted: str | None) -> tuple[str, Term]:
        """The statements, and their result: of type `wanted` if it is given and loses nothing."""
        try:
            term = self._visit(tree)
        except RecursionError:
            raise ArgumentError(f"ops.{self._op}: the expression nests too deeply.") from None
        if term.type == "bool":
            term = self._cast(term, wanted or "uint")
        elif wanted and (wanted == "float" or (term.real and not term.negative)):
            term = self._cast(term, wanted)
        return " ".join(self._statements), term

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
            return Term(str(value).lower(), "bool")
        real = f"from_bits({as_float32(value).view(np.uint32)}u)"
        if isinstance(value, float) or (type_ := integer_type(value)) == "float":
            return Term(real, "float")
        return Term(f"{type_}({value & 0xFFFFFFFF}u)", type_, real, value < 0)

    def _operate(self, node: ast.expr, op: ast.AST, *terms: Term) -> Term:
        rule = LOGICAL.get(type(op)) if all(term.type == "bool" for term in terms) else None
        rule = rule or OPERATORS.get(type(op))
        if rule is None:
            raise self._refusal(node, "the operator is not one that works on elements")
        if any(term.type == "float" for term in terms):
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
        if name in _ROUNDING and terms[0].type != "float":
            return terms[0]
        if rule:
            return self._apply(node, rule, terms)
        return self._select(node, *terms) if name == "where" else self._cast(terms[0], CASTS[name])

    def _select(self, node: ast.expr, test: Term, *choices: Term) -> Term:
        takes_truth = all(choice.type == "bool" for choice in choices)
        code = f"{self._cast(test, 'bool').code} ? {{0}} : {{1}}"
        return self._apply(node, Rule(code, "bool" if takes_truth else "number"), choices)

    def _apply(self, node: ast.expr, rule: Rule, terms: Sequence[Term]) -> Term:
        type_ = self._common_type(node, rule, terms)
        code = rule.code.format(*(self._cast(term, type_).code for term in terms))
        result = self._declare(rule.gives or type_, code)
        if result.type in ("int", "uint") and all(term.real for term in terms):
            real = f"float({result.code})"
            if rule.takes == "number":
                real = self._declare("float", rule.code.format(*(t.real for t in terms))).code
            return result._replace(real=real, negative=any(term.negative for term in terms))
        return result

    def _common_type(self, node: ast.expr, rule: Rule, terms: Sequence[Term]) -> str:
        if rule.takes in ("float", "bool"):
            return rule.takes
        types = {term.type for term in terms} - {"bool"}
        if "float" in types:
            if rule.takes == "integer":
                raise self._refusal(
                    node, "the operator takes integers or truth values, not float32"
                )
            return "float"
        # A Python int of the int32 range gives way to uint32.
        firm = {t.type for t in terms if t.negative or not (t.real and t.type == "int")} - {"bool"}
        if len(firm) > 1:
            names = " and ".join(sorted(str(DTYPES[name]) for name in firm))
            raise self._refusal(
                node, f"{names} meet. Convert one with int32(), uint32() or float32()"
            )
        return firm.pop() if firm else "int"

    def _cast(self, term: Term, type_: str) -> Term:
        if type_ == "float" and term.real:
            return Term(term.real, type_)
        if type_ == term.type:
            return Term(term.code, type_)
        if type_ == "bool":
            return Term(f"!({term.code} == {term.type}(0))", type_)
        return Term(f"{type_}({term.code})", type_)

    def _declare(self, type_: str, code: str) -> Term:
        name = f"t{len(self._statements)}"
        self._statements.append(f"{type_} {name} = {code};")
        return Term(name, type_)
