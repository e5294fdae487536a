"""Reads one report as a stream, whichever format it has."""

import re
from collections.abc import Iterator
from typing import TextIO
from xml.parsers import expat

from guardrun.results import junit, kompile
from guardrun.results.rows import Results

DEEPEST_NESTING = 100
_CHUNK = 1 << 20
# Test runners copy terminal escapes and NULs into their XML, raw or as references. XML 1.0 allows neither.
_RAW_CONTROLS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_CONTROL_REFERENCES = re.compile(
    r"&#(?:x0*(?:1?[0-8bcef]|1[9ad]|d[89a-f][0-9a-f]{2}|fff[ef])|0*(?:[0-8]|1[124-9]|2[0-9]|3[01]));",
    re.IGNORECASE,
)
_LONGEST_REFERENCE = 16
_COLOUR = re.compile("\ufffd\\[[0-9;]*m")


class BadReport(Exception):
    """Why a file is no evidence."""


class _Document:
    """Hands the parser's events to the reader that the root element calls for."""

    def __init__(self) -> None:
        self.reader: junit.JunitReader | kompile.KompileReader | None = None
        self._depth = 0
        self.parser = expat.ParserCreate()
        self.parser.buffer_text = True
        self.parser.StartElementHandler = self._start
        self.parser.EndElementHandler = self._end
        self.parser.EntityDeclHandler = self._refuse_entity

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if self.reader is None:
            if tag not in (*junit.ROOTS, kompile.ROOT):
                raise BadReport(f"it is not a test report: its root element is <{tag[:40]}>")
            self.reader = kompile.KompileReader() if tag == kompile.ROOT else junit.JunitReader()
            self.parser.CharacterDataHandler = self.reader.text
        self._depth += 1
        if self._depth > DEEPEST_NESTING:
            raise BadReport(f"its elements are nested more than {DEEPEST_NESTING} deep")
        self.reader.start(tag, attributes)

    def _end(self, tag: str) -> None:
        self._depth -= 1
        if self.reader:
            self.reader.end(tag)

    def _refuse_entity(self, *_: object) -> None:
        raise BadReport("it declares XML entities, which no test runner does")


def parse_report(file: TextIO) -> Results:
    document = _Document()
    is_empty = True
    try:
        for chunk in _legal_chunks(file):
            chunk = chunk.lstrip() if is_empty else chunk
            is_empty = is_empty and not chunk
            document.parser.Parse(chunk, False)
    except expat.ExpatError as error:
        raise BadReport(f"it is not well-formed XML in UTF-8 ({error})") from None
    try:
        document.parser.Parse("", True)
    except expat.ExpatError as error:
        raise BadReport("it is empty" if is_empty else f"it is cut off at line {error.lineno}") from None
    results = document.reader.results() if document.reader else {}
    for key, result in results.items():
        if "\ufffd" in result.message:
            results[key] = result._replace(message=_COLOUR.sub("", result.message))
    return results


def _legal_chunks(file: TextIO) -> Iterator[str]:
    held_back = ""
    while chunk := held_back + (fresh := file.read(_CHUNK)):
        # A reference that the read has cut in two waits for its other half.
        cut = chunk.rfind("&", -_LONGEST_REFERENCE) if fresh else -1
        chunk, held_back = (chunk, "") if cut < 0 else (chunk[:cut], chunk[cut:])
        yield _RAW_CONTROLS.sub("\ufffd", _CONTROL_REFERENCES.sub("\ufffd", chunk))
