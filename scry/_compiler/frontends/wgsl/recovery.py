"""naga stops at a module's first error. To find the next, scry takes the faulty code out.

With it goes all that uses a name declared there, so that one mistake is reported once.
"""

from __future__ import annotations

from collections import defaultdict

from scry._compiler.frontends.native.extension import native
from scry._compiler.frontends.tokens import Tokens, UnbalancedError
from scry._compiler.frontends.wgsl import blame
from scry._compiler.frontends.wgsl.messages import Complaint
from scry._compiler.frontends.wgsl.names import Names
from scry._compiler.frontends.wgsl.parsing import ParseError, parse_text

MAX_ERRORS = 20
_MAX_CHARACTERS = 2 << 20  # In all, of the texts that are parsed again.


def complaint_of(failure: ParseError) -> Complaint:
    message, offset, text = failure.args
    if offset is None:
        offset = blame.locate(message, text, native.parse_wgsl)
    return Complaint.at(message, offset, text)


def all_complaints(text: str, first: Complaint) -> list[Complaint]:
    """In the order of the text."""
    found = [first]
    try:
        native.check_depth(text)
        remover = _Remover(Tokens(text))
    except (UnbalancedError, native.Error):
        return found
    for _ in range(min(MAX_ERRORS - 1, _MAX_CHARACTERS // (len(text) + 1))):
        if not remover.remove(found[-1]):
            break
        try:
            parse_text(remover.tokens.text(), {})
            break
        except ParseError as failure:
            found.append(complaint_of(failure))
        if found[-1].line is None or found[-1] in found[:-1]:
            found.pop()
            break
    return sorted(found, key=lambda each: each.line or 0)


class _Remover:
    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        names = Names(tokens)
        self._uses: defaultdict[int, list[int]] = defaultdict(list)
        """By the token that declares the name."""
        for at, declaration in names.uses.items():
            self._uses[declaration.name].append(at)
        self._statements: dict[int, range] = {}
        """For each token, the smallest statement that holds it and can be taken out."""
        blocks = [range(len(tokens.words) - 1)]
        while blocks:
            blocks += self._split(blocks.pop())

    def remove(self, complaint: Complaint) -> bool:
        """Whether there was anything to take out."""
        tokens = self.tokens
        on_line = [a for a in tokens.on_line(complaint.line) if tokens.output[a]]
        alike = [at for at in on_line if tokens.words[at] == complaint.token]
        pending = alike[complaint.occurrence :][:1] or on_line[:1]
        if not pending:
            return False
        # The parser trips over what follows a statement that lacks its end.
        if complaint.message.startswith("expected") and tokens.words[pending[0]] == "}":
            pending = [pending[0] - 1]
        while pending:
            if tokens.output[at := pending.pop()]:
                statement = self._statements[at]
                words = tokens.words[statement.start : statement.stop]
                # An endless loop needs no `return` after it.
                returns = "return" in words and "fn" not in words
                tokens.replace(statement, "loop {}" * returns)
                pending += (use for each in statement for use in self._uses.pop(each, ()))
        return True

    def _split(self, block: range) -> list[range]:
        """Note a block's statements, and give the blocks inside them."""
        tokens, words, inner = self.tokens, self.tokens.words, []
        start = block.start
        while start < block.stop:
            end = start
            while words[end := tokens.next(end, "{", ";")] == "{":
                opener, end = end, tokens.partner[end]
                if words[start] == "switch":
                    inner += self._cases(range(opener + 1, end))
                elif words[start] != "struct":
                    inner.append(range(opener + 1, end))
                if words[end + 1] != "else":
                    break
                end += 1
            statement = range(start, min(end + 1, block.stop))
            self._statements |= dict.fromkeys(statement, statement)
            start = statement.stop
        return inner

    def _cases(self, block: range) -> list[range]:
        bodies, at = [], block.start
        while self.tokens.words[at := self.tokens.next(at, "{")] == "{":
            bodies.append(range(at + 1, self.tokens.partner[at]))
            at = bodies[-1].stop + 1
        return bodies
