"""The `@workgroup_size` of entry points."""

from __future__ import annotations

from collections.abc import Iterator

from scry._compiler.frontends.renaming import SUFFIX
from scry._compiler.frontends.tokens import Tokens, UnbalancedError


def size_expressions(text: str, entry: str | None) -> list[str]:
    """The text of each axis that the entry states."""
    tokens = Tokens(text.replace(SUFFIX, ""))
    for head in _entry_heads(tokens):
        attribute = tokens.attribute(head, "workgroup_size")
        if attribute and tokens.words[head.stop + 1] == entry:
            return [tokens.flat(item).strip() for item in tokens.items(attribute.start + 2)]
    return []


def with_size(text: str, size: tuple[int, int, int]) -> str:
    """Give `size` to each entry point that states none."""
    try:
        tokens = Tokens(text)
    except UnbalancedError:
        return text
    for head in _entry_heads(tokens):
        if not tokens.attribute(head, "workgroup_size"):
            tokens.output[head.stop] = f"@workgroup_size{size} fn"
    return tokens.text()


def _entry_heads(tokens: Tokens) -> Iterator[range]:
    """The attributes of each compute entry point, up to its `fn`."""
    words = tokens.words
    for at in tokens.find("compute"):
        if words[at - 1] == "@" and words[end := tokens.next(at, "fn")] == "fn":
            while words[at - 1] not in ("", ";", "}"):
                at -= 1
            yield range(at, end)
