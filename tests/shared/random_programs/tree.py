"""A typed program, which the generator builds, the printers spell and the evaluator runs.

A value is a bool, an int, a float, or a tuple of the values of its parts.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property


@dataclass(frozen=True)
class Type:
    kind: str
    """A scalar's name, or "vector", "matrix", "array" or "struct"."""
    parts: tuple[Type, ...] = ()
    name: str = ""
    attributes: tuple[tuple[int, int], ...] = ()
    """The `@align` and `@size` of each member, or 0 for none."""

    @property
    def scalar(self):
        return self.parts[0] if self.kind == "vector" else self

    @property
    def width(self):
        return len(self.parts) or 1

    @cached_property
    def inside(self):
        """This type, and all that it is made of."""
        return tuple(dict.fromkeys([self, *(each for part in self.parts for each in part.inside)]))

    @cached_property
    def scalars(self):
        return sum(part.scalars for part in self.parts) or 1

    def of(self, scalar):
        """A scalar or vector as wide as this one."""
        return vector(scalar, self.width)


BOOL, I32, U32, F32 = (Type(name) for name in ("bool", "i32", "u32", "f32"))
CONSTANT, OVERRIDE, RUN_TIME = range(3)  # When a value is known.


def vector(scalar, width):
    return Type("vector", (scalar,) * width) if width > 1 else scalar


@dataclass(eq=False)
class Variable:
    type: Type
    name: str
    form: str
    """ "var", "let", "const", "override", "pointer", or a GLSL parameter's "inout" or "out"."""
    space: str = "function"
    writable: bool = False
    stage: int = RUN_TIME
    target: Variable | None = None
    """The variable that a local pointer points into."""

    @property
    def root(self):
        return self.target or self

    def __reduce_ex__(self, protocol):
        """Those that every program has keep their identity in another process."""
        name = self.name.upper()
        return name if globals().get(name) is self else super().__reduce_ex__(protocol)


@dataclass
class Literal:
    type: Type
    value: object
    bare: bool = False
    """Written without its type, which the other operand then decides."""
    stage = CONSTANT


class Compound:
    @cached_property
    def stage(self):
        return max((arg.stage for arg in self.args), default=CONSTANT)


@dataclass
class Operation(Compound):
    type: Type
    name: str
    args: tuple


@dataclass
class Part(Compound):
    """An element, member or component, or with a tuple for `index`, a swizzle."""

    type: Type
    base: object
    index: object

    @property
    def args(self):
        return (self.base,) if isinstance(self.index, int | tuple) else (self.base, self.index)

    @property
    def root(self):
        return self.base.root


@dataclass
class Call:
    function: Function
    args: tuple
    stage = RUN_TIME

    @property
    def type(self):
        return self.function.result


@dataclass
class Step:
    """`++` or `--`. In GLSL it is also an expression."""

    place: object
    by: int
    prefix: bool = False
    stage = RUN_TIME

    @property
    def type(self):
        return self.place.type


@dataclass
class Declare:
    variable: Variable
    value: object = None
    typed: bool = True


@dataclass
class Assign:
    place: object
    value: object
    operator: str = ""


@dataclass
class Tally:
    """An atomic addition to the total of all invocations."""

    value: object


@dataclass
class If:
    condition: object
    then: list
    otherwise: list = field(default_factory=list)


@dataclass
class Block:
    body: list


@dataclass
class Loop:
    form: str
    """ "for", "while", or "loop", which is `do` in GLSL if it has `until`."""
    body: list
    start: Declare | None = None
    condition: object = None
    continuing: list = field(default_factory=list)
    until: object = None


@dataclass
class Case:
    labels: list
    """Literals, and None for the default."""
    body: list
    falls: bool


@dataclass
class Switch:
    selector: object
    cases: list[Case]


@dataclass
class Jump:
    word: str
    """ "break", "continue" or "return"."""
    value: object = None


@dataclass(eq=False)
class Function:
    name: str
    parameters: list[Variable]
    result: Type | None
    body: list = field(default_factory=list)
    touches: set[Variable] = field(default_factory=set)
    """The variables that it names, itself or through its calls."""
    calls: set[Function] = field(default_factory=set)
    weight: int = 1
    """How many bodies a call stands for, once all are inlined."""


# The entry point sets these. `seed` is the same for all invocations, and `group` for a workgroup.
ID, LANE, GROUP, SEED, TRACE = (
    Variable(U32, name, "var", "private") for name in ("id", "lane", "group", "seed", "trace")
)
GROUPS = 2


@dataclass
class Program:
    """Each invocation runs the last function, and stores `trace` in its element of `results`."""

    language: str
    size: int
    structs: list[Type] = field(default_factory=list)
    declarations: list[Declare] = field(default_factory=list)
    functions: list[Function] = field(default_factory=list)
    overrides: dict[str, object] = field(default_factory=dict)
    """The values that the host sets."""
    data: list[int] = field(default_factory=list)
    cell: Variable | None = None
    """The invocation's own element of a storage buffer, which starts as that of `cells`."""
    cells: list = field(default_factory=list)
    tile: Variable | None = None
    """The invocation's own element of a workgroup array."""
    uniform: Variable | None = None
    given: object = None
    """What `uniform` holds."""
