"""The mount table."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from guardrun.host.identity import read_proc


class Mount(NamedTuple):
    root: Path
    point: Path
    kind: str
    options: list[str]


def parse_mounts(mountinfo: str) -> list[Mount]:
    def unescaped(text: str) -> Path:
        return Path(re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), text))

    rows = re.findall(r"^\S+ \S+ \S+ (\S+) (\S+) .*? - (\S+) \S* (\S+)$", mountinfo, re.MULTILINE | re.ASCII)
    return [
        Mount(unescaped(root), unescaped(at), kind, options.split(",")) for root, at, kind, options in rows
    ]


def mounts() -> list[Mount]:
    return parse_mounts(os.fsdecode(read_proc("self/mountinfo")))
