"""Reads one report as a stream, whichever format it has."""

import io
import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import BinaryIO, TextIO
from xml.parsers import expat

from guardrun.config.units import MIB, size
from guardrun.results.dialects import junit, kompile, summaries
from guardrun.results.dialects.rows import Allowance, BadReport, Report
from guardrun.words import regex

LONGEST_ATTRIBUTE = MIB  # the rest of one is left out
LONGEST_TAG = 8 * MIB
MOST_KINDS_OF_ELEMENT = 10_000
_CHUNK = MIB // 4
# Test runners copy terminal escapes and NULs into their XML, raw or as references. XML 1.0 allows neither.
_RAW_CONTROLS = regex("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_CONTROL_REFERENCES = regex(
    r"&#(?:x0*(?:1?[0-8bcef]|1[9ad]|d[89a-f][0-9a-f]{2}|fff[ef])|0*(?:[0-8]|1[124-9]|2[0-9]|3[01]));",
    re.IGNORECASE,
)
_LONGEST_REFERENCE = 16
_TAG_WITH_OPEN_QUOTE = regex(rb"""<[^!?](?:[^"'>]++|"[^"]*+"|'[^']*+')*+(["'])""")
_OTHER_ROOTS = {
    "TestRun": "TRX",
    "test-run": "NUnit XML",
    "test-results": "NUnit XML",
    "assemblies": "xUnit XML",
    "assembly": "xUnit XML",
}
_OTHER_BEGINNINGS = {
    "TAP": re.compile(rb"^(?:TAP version \d|1\.\.\d|(?:not )?ok\b)", re.MULTILINE),
    "CTRF": re.compile(rb'"reportFormat"\s*:\s*"CTRF"|"results"\s*:\s*\{'),
}

_Reader = junit.JunitReader | kompile.KompileReader | summaries.SummaryReader


class _NeedsMending(BadReport):
    """The XML library cannot take the file as it is."""


def _other_format(name: str) -> BadReport:
    return BadReport(f"it is {name}, which guardrun does not read: have the tool write JUnit XML")


class _Document:
    """Feeds the XML library, which hands its events to the reader that the root element calls for."""

    def __init__(self, repeated_rows: str, allowance: Allowance, *, is_mended: bool) -> None:
        self._repeated_rows, self._allowance, self._is_mended = repeated_rows, allowance, is_mended
        self.declared_encoding: str | None = None
        self._reader: _Reader | None = None
        self._first_comment = ""
        self._bytes_fed = 0
        self._unfinished = b""  # the tag that the library has not seen the end of
        self._parser = parser = expat.ParserCreate("utf-8" if is_mended else None)
        parser.buffer_text = True
        parser.XmlDeclHandler = self._declare
        parser.CommentHandler = self._comment
        parser.StartElementHandler = self._start_root
        parser.EntityDeclHandler = parser.AttlistDeclHandler = self._refuse_declaration

    def read(self, chunks: Iterable[bytes]) -> Report:
        try:
            for chunk in chunks:
                self._feed(chunk)
            return self._finish()
        finally:
            # The parser and this object refer to each other, which would keep every row in memory.
            self._reader = None
            del self._parser

    def _finish(self) -> Report:
        try:
            self._parser.Parse(b"", True)
        except expat.ExpatError as error:
            if not self._is_mended and not self._reader:
                raise _NeedsMending from None
            raise BadReport(
                f"it is cut off at line {error.lineno}" if self._bytes_fed else "it is empty"
            ) from None
        assert self._reader, "a well-formed document has a root"
        return self._reader.report()

    def _feed(self, chunk: bytes) -> None:
        if len(self._unfinished) > LONGEST_ATTRIBUTE:
            chunk = self._without_rest_of_attribute(chunk)
        try:
            self._parser.Parse(chunk, False)
        except (expat.ExpatError, ValueError, LookupError) as error:  # the last two are for an encoding
            for name, beginning in _OTHER_BEGINNINGS.items():
                if not self._reader and beginning.search(chunk[:4096]):
                    raise _other_format(name) from None
            raise _NeedsMending(f"it is not well-formed XML ({error})") from None
        self._bytes_fed += len(chunk)
        self._unfinished += chunk
        if (parsed := self._parser.CurrentByteIndex) >= 0:
            self._unfinished = self._unfinished[len(self._unfinished) - (self._bytes_fed - parsed) :]
        self._allowance.check_rows()
        if len(self._parser.intern) > MOST_KINDS_OF_ELEMENT:
            raise BadReport(f"it has more than {MOST_KINDS_OF_ELEMENT:,} kinds of element and attribute")

    def _without_rest_of_attribute(self, chunk: bytes) -> bytes:
        """The library holds an unfinished tag, and scans it anew for each chunk: quadratic, if it went on."""
        if not self._is_mended:  # only mended chunks end between two characters
            raise _NeedsMending
        if len(self._unfinished) > LONGEST_TAG:
            raise BadReport(f"it has a tag or a comment of more than {size(LONGEST_TAG)}")
        tag = _TAG_WITH_OPEN_QUOTE.match(self._unfinished)
        if not tag or len(self._unfinished) - tag.end() < LONGEST_ATTRIBUTE:
            return chunk
        _, quote, rest = chunk.partition(tag[1])
        return quote + rest

    def _declare(self, _version: str, encoding: str | None, _standalone: int) -> None:
        self.declared_encoding = encoding

    def _comment(self, text: str) -> None:
        if isinstance(self._reader, junit.JunitReader):
            self._reader.comment(text)
        elif not self._reader:
            self._first_comment = self._first_comment or text

    def _start_root(self, tag: str, attributes: dict[str, str]) -> None:
        if tag in junit.ROOTS:
            self._reader = junit.JunitReader(self._repeated_rows, self._allowance, self._listen)
            self._reader.comment(self._first_comment)
        elif tag == kompile.ROOT:
            self._reader = kompile.KompileReader(self._allowance, self._listen)
        elif tag in summaries.ROOTS:
            self._reader = summaries.SummaryReader()
        elif tag in _OTHER_ROOTS:
            raise _other_format(_OTHER_ROOTS[tag])
        else:
            raise BadReport(f"it is not a test report: its root element is <{tag[:40]}>")
        self._parser.StartElementHandler = self._reader.start
        self._parser.EndElementHandler = self._reader.end
        self._reader.start(tag, attributes)

    def _listen(self, is_wanted: bool) -> None:
        """Most of a report is the tests' output, which is cheapest if it never reaches Python."""
        self._parser.CharacterDataHandler = self._reader.text if self._reader and is_wanted else None

    def _refuse_declaration(self, *_: object) -> None:
        raise BadReport("it declares XML entities or attributes, which no test runner does")


def read_report(file: BinaryIO, repeated_rows: str = "auto", allowance: Allowance | None = None) -> Report:
    """A report, in the encoding that it declares. One that is not quite XML is read again, and mended."""
    allowance = allowance or Allowance()
    rows, characters = allowance.rows, allowance.characters
    document = _Document(repeated_rows, allowance, is_mended=False)
    try:
        return document.read(iter(partial(file.read, _CHUNK), b""))
    except _NeedsMending:
        encoding = document.declared_encoding or "utf-8"
    allowance.rows, allowance.characters = rows, characters
    file.seek(0)
    try:
        with io.TextIOWrapper(file, encoding, errors="backslashreplace") as text:
            return _Document(repeated_rows, allowance, is_mended=True).read(_mended_chunks(text))
    except (LookupError, UnicodeError):
        raise BadReport(f"it cannot be read in the encoding that it declares, {encoding[:40]}") from None


def _mended_chunks(file: TextIO) -> Iterator[bytes]:
    held_back, has_begun = "", False
    while chunk := held_back + (fresh := file.read(_CHUNK)):
        # A reference that the read has cut in two waits for its other half.
        cut = chunk.rfind("&", -_LONGEST_REFERENCE) if fresh else -1
        chunk, held_back = (chunk, "") if cut < 0 else (chunk[:cut], chunk[cut:])
        if not has_begun:
            chunk = chunk.lstrip("\ufeff \t\r\n")
            has_begun = bool(chunk)
        yield _RAW_CONTROLS.sub("\ufffd", _CONTROL_REFERENCES.sub("\ufffd", chunk)).encode(errors="replace")
