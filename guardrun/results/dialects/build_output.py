"""What compilers and build tools print about themselves."""

import re

from guardrun.results.dialects.rows import first_line
from guardrun.words import regex, uncoloured

_COMPILE_ERROR = regex(
    r"\S+\.(?:java|kt|scala|groovy|c|cc|cpp):\d+(?::\d+)?: error: .*"  # javac, kotlinc, gcc
    r"|\[ERROR\] (\S+\.(?:java|kt):\s?[\[(]\d+,.*)"  # Maven
    r"|e: (\S+\.kts?:.*)"  # Kotlin under Gradle
    r"|error\[E\d+\]: .*|error: could not compile .*"  # Rust
    r"|\S+\.go:\d+:\d+: .*"
    r"|\S+\.tsx?[(:]\d+.* error TS\d+: .*"
    r"|(?:Syntax|Indentation|Tab)Error: .*"  # Python and node
)
# What Maven and Gradle print after every failure. It would crowd out the error before it.
BOILERPLATE = re.compile(
    r"\[(INFO|ERROR)\] *(-*|-> \[Help.*|\[Help \d.*|(To see the full|Re-run Maven|For more information).*)"
    r"|\[ERROR\] +at (org\.apache\.maven|org\.codehaus\.plexus|java\.base/).*"
    r"|\[INFO\] (Total time|Finished at).*|\* Try:|> (Run with --|Get more help).*"
)


def build_error(output: str) -> str | None:
    """A compiler's first complaint."""
    for line in output.splitlines():
        if "rror" not in line and "ERROR" not in line and ".go:" not in line and not line.startswith("e: "):
            continue
        if found := _COMPILE_ERROR.match(uncoloured(line[:1000]).strip()):
            path, colon, rest = found[found.lastindex or 0].removeprefix("file:").partition(":")
            return first_line(path.rpartition("/")[2] + colon + rest)
    return None
