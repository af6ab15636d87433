"""Walks a JSON document that memory may not hold. The streaming libraries refuse the NaN that Python writes."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from cefrflow.errors import InputError

_PIECE = 1 << 20
_LOOKAHEAD = 64  # a number or a word that ends this near the buffer's end may go on
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_DECODER = json.JSONDecoder()


class InvalidJson(InputError):
    pass


class JsonStream:
    def __init__(self, file: TextIO) -> None:
        self._file, self._buffer, self._at, self._lines_passed = file, "", 0, 0

    def peek(self) -> str:
        """The next character that is not white space. Empty at the end."""
        while not (found := _NOT_SPACE.search(self._buffer, self._at)):
            self._at = len(self._buffer)
            if not self._read_more():
                return ""
        self._at = found.start()
        return found[0]

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                may_be_cut = error.msg.startswith("Unterminated") or error.pos > len(self._buffer) - _LOOKAHEAD
                if not (may_be_cut and self._read_more()):
                    raise self._invalid(error.msg.removesuffix(" at"), error.pos) from None
            else:
                if end <= len(self._buffer) - _LOOKAHEAD or not self._read_more():
                    self._at = end
                    return value

    def items(self) -> Iterator[Any]:
        return (self.value() for _ in self._entries("[", "]"))

    def keys(self) -> Iterator[Any]:
        """The caller reads each key's value before it asks for the next."""
        for _ in self._entries("{", "}"):
            key = self.value()
            self.expect(":")
            yield key

    def expect(self, character: str) -> None:
        if self.peek() != character:
            raise self._invalid(f"Expecting {character or 'no more'}", self._at)
        self._at += len(character)

    def _entries(self, opening: str, closing: str) -> Iterator[None]:
        self.expect(opening)
        if self.peek() != closing:
            yield
            while self.peek() == ",":
                self._at += 1
                yield
        self.expect(closing)

    def _read_more(self) -> bool:
        """As much again, so that a long value is parsed only a few times."""
        if more := self._file.read(max(_PIECE, len(self._buffer) - self._at)):
            self._lines_passed += self._buffer.count("\n", 0, self._at)
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)

    def _invalid(self, what: str, at: int) -> InvalidJson:
        line = self._lines_passed + self._buffer.count("\n", 0, at) + 1
        return InvalidJson(f"The file is not valid JSON: {what}, line {line}.")
