"""Routines of machine code, written as Python functions.

    @routine(Thread)
    def burn(f: Body, thread: Pointer) -> None:
        with f.when(thread.fuel.load() > 0):
            thread.fuel.store(0)

Such a function runs once, to write LLVM text. Its values are `Word`s, whose operators write
instructions, and `f` writes the control flow. Everything is 64 bits: numbers, truths and addresses.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Literal, NamedTuple

Layout = type[ctypes.Structure]

_PAUSES = {
    "x86_64": "call void @llvm.x86.sse2.pause()",
    "aarch64": "call void @llvm.aarch64.isb(i32 15)",
    "arm64": "call void @llvm.aarch64.isb(i32 15)",
}


class Word:
    """A value of the routine that is being written. Comparisons are signed."""

    def __init__(self, body: Body, name: str) -> None:
        self.body, self.name = body, name

    def __str__(self) -> str:
        return self.name

    def __bool__(self) -> bool:
        raise TypeError("A Word has no value yet. Branch on it with `when` or `unless`.")

    def __add__(self, other: Word | int) -> Word:
        return self.body.value(f"add i64 {self}, {other}")

    def __sub__(self, other: Word | int) -> Word:
        return self.body.value(f"sub i64 {self}, {other}")

    def __mul__(self, other: Word | int) -> Word:
        return self.body.value(f"mul i64 {self}, {other}")

    def __floordiv__(self, other: Word | int) -> Word:
        return self.body.value(f"udiv i64 {self}, {other}")

    def __or__(self, other: Word | int) -> Word:
        return self.body.value(f"or i64 {self}, {other}")

    def __lt__(self, other: Word | int) -> Word:
        return self._compare("slt", other)

    def __gt__(self, other: Word | int) -> Word:
        return self._compare("sgt", other)

    def equals(self, other: Word | int) -> Word:
        return self._compare("eq", other)

    def differs(self, other: Word | int) -> Word:
        return self._compare("ne", other)

    def at_most(self, other: Word | int) -> Word:
        return self.body.value(f"call i64 @llvm.umin.i64(i64 {self}, i64 {other})")

    def at_least(self, other: Word | int) -> Word:
        return self.body.value(f"call i64 @llvm.umax.i64(i64 {self}, i64 {other})")

    def times_saturating(self, other: Word) -> Word:
        return self.body.value(f"call i64 @llvm.umul.fix.sat.i64(i64 {self}, i64 {other}, i32 0)")

    def to(self, layout: Layout) -> Pointer:
        return Pointer(self, layout)

    # The rest take this word as the address of another. Atomics are sequentially consistent.

    def load(self) -> Word:
        return self.body.value(f"load i64, ptr {self._address()}")

    def store(self, value: Word | int | Routine) -> None:
        if isinstance(value, Routine):
            value = self.body.value(f"ptrtoint ptr {self.body.symbol(value)} to i64")
        self.body.write(f"store i64 {value}, ptr {self._address()}")

    def atomic_load(self) -> Word:
        return self.body.value(f"load atomic i64, ptr {self._address()} seq_cst, align 8")

    def atomic_store(self, value: Word | int) -> None:
        self.body.write(f"store atomic i64 {value}, ptr {self._address()} seq_cst, align 8")

    def atomic(self, op: Literal["add", "sub", "and", "or", "xchg"], value: Word | int) -> Word:
        """Change the word in one step, and give what it held before."""
        return self.body.value(f"atomicrmw {op} ptr {self._address()}, i64 {value} seq_cst")

    def call(self, *arguments: Word) -> None:
        self.body.write(f"call void {self._address()}({_listed(arguments)})")

    def _address(self) -> Word:
        return self.body.value(f"inttoptr i64 {self} to ptr")

    def _compare(self, relation: str, other: Word | int) -> Word:
        truth = self.body.value(f"icmp {relation} i64 {self}, {other}")
        return self.body.value(f"zext i1 {truth} to i64")


class Pointer(Word):
    """The address of a structure. Each attribute is the address of that field."""

    def __init__(self, address: Word, layout: Layout) -> None:
        super().__init__(address.body, address.name)
        self._layout = layout

    def __getattr__(self, field: str) -> Word:
        return self + int(getattr(self._layout, field).offset)


class Routine(NamedTuple):
    name: str
    parameters: tuple[Layout | type[int], ...]
    write: Callable[..., None]


class External(NamedTuple):
    """A C function. Its integer and pointer arguments all travel in 64-bit registers."""

    name: str
    result: Literal["void", "i32", "i64"]
    arity: int


def routine(*parameters: Layout | type[int]) -> Callable[[Callable[..., None]], Routine]:
    """Each parameter is a `Pointer` to that structure, or a plain `Word` for `int`."""
    return lambda write: Routine(write.__name__, parameters, write)


class Body:
    """The routine that is being written. It gives 0 if it reaches its end."""

    def __init__(self, architecture: str) -> None:
        self.lines: list[str] = []
        self.callees: list[Routine | External] = []
        self._architecture = architecture

    def write(self, line: str) -> None:
        self.lines.append(line)

    def value(self, instruction: str) -> Word:
        name = f"%v{len(self.lines)}"
        self.write(f"{name} = {instruction}")
        return Word(self, name)

    def symbol(self, callee: Routine | External) -> str:
        self.callees.append(callee)
        return f"@{callee.name}"

    def call(self, callee: Routine | External, *arguments: Word | int) -> Word:
        result = callee.result if isinstance(callee, External) else "i64"
        call = f"call {result} {self.symbol(callee)}({_listed(arguments)})"
        if result == "void":
            self.write(call)
            return Word(self, "0")
        word = self.value(call)
        return word if result == "i64" else self.value(f"sext i32 {word} to i64")

    def give(self, result: Word | int = 0) -> None:
        """Return from the routine."""
        self.write(f"ret i64 {result}")
        self.write(f"unreachable{len(self.lines)}:")

    def pause(self) -> None:
        """Tell the processor that this is a spin loop."""
        self.write(_PAUSES.get(self._architecture, ""))

    @contextmanager
    def when(self, word: Word) -> Iterator[None]:
        """The block runs if the word isn't 0."""
        truth, label = self.value(f"icmp ne i64 {word}, 0"), len(self.lines)
        self.write(f"br i1 {truth}, label %then{label}, label %after{label}\nthen{label}:")
        yield
        self.write(f"br label %after{label}\nafter{label}:")

    def unless(self, word: Word) -> AbstractContextManager[None]:
        return self.when(word.equals(0))

    @contextmanager
    def forever(self) -> Iterator[None]:
        """The block repeats until it calls `give`."""
        label = len(self.lines)
        self.write(f"br label %loop{label}\nloop{label}:")
        yield
        self.write(f"br label %loop{label}\nunreachable{len(self.lines)}:")

    @contextmanager
    def counting(self, count: Word | int) -> Iterator[Word]:
        """The block runs for each number from 0 to `count` - 1."""
        counter = self.value("alloca i64")
        label = len(self.lines)
        self.write(f"store i64 0, ptr {counter}\nbr label %loop{label}\nloop{label}:")
        number = self.value(f"load i64, ptr {counter}")
        with self.when(number < count):
            yield number
            self.write(f"store i64 {number + 1}, ptr {counter}")
            self.write(f"br label %loop{label}\nunreachable{len(self.lines)}:")


def llvm_text(exports: Sequence[Routine], architecture: str) -> str:
    """A module with these routines, and all that they call."""
    texts: dict[Routine | External, str] = {}
    waiting: list[Routine | External] = list(exports)
    while waiting:
        each = waiting.pop()
        if isinstance(each, External):
            texts[each] = f"declare {each.result} @{each.name}({', '.join(['i64'] * each.arity)})"
        elif each not in texts:
            body = Body(architecture)
            words = [Word(body, f"%p{index}") for index in range(len(each.parameters))]
            pairs = zip(words, each.parameters, strict=True)
            each.write(body, *(w.to(t) if issubclass(t, ctypes.Structure) else w for w, t in pairs))
            linkage = "" if each in exports else "internal"
            # More optimization would only make the first start slower.
            head = (
                f"define {linkage} i64 @{each.name}({_listed(words)}) noinline optsize nounwind {{"
            )
            texts[each] = "\n".join([head, *body.lines, "ret i64 0", "}"])
            waiting += body.callees
    return "\n\n".join(texts.values())


def _listed(words: Sequence[Word | int]) -> str:
    return ", ".join(f"i64 {word}" for word in words)
