"""Gives a workspace a virtual environment that reads the user's packages, and installs only into itself."""

import os
import re
import shutil
from pathlib import Path

from guardrun.checkout.other_checkouts import OtherCheckouts
from guardrun.config.units import MIB
from guardrun.host.folders import remove_any
from guardrun.tools.probing import SOURCES

LARGEST_SCRIPT = MIB
# It redirects editable installs by itself, since a test may start its Python without the job's variables.
_START_UP = """\
import site; site.addsitedir({packages!a})
import guardrun_redirecting; guardrun_redirecting.install_unless_probed({tree!a}, {others!a})
"""


def is_virtual_environment(folder: Path) -> bool:
    return os.path.isfile(folder / "pyvenv.cfg")


def version_of_environment(folder: Path) -> str:
    """Returns a text that changes with each package that comes or goes."""
    listed = [*folder.glob("bin/*"), *folder.glob("lib/*/site-packages/*.*")]
    return ascii(sorted((str(one), one.lstat().st_mtime_ns) for one in listed))


def make_workspace_venv(original: Path, venv: Path, others: OtherCheckouts) -> list[Path]:
    """Returns the folders of the original, such as share/, that it still needs a copy of."""
    redirecting, checkouts = (SOURCES / "redirecting.py").read_text(), [*map(str, others.checkouts)]
    version = ascii((version_of_environment(original), checkouts, redirecting, _START_UP))
    stamp = venv / ".guardrun-version"
    folders = [one for one in original.iterdir() if one.is_dir() and one.name not in ("bin", "lib", "lib64")]
    if stamp.is_file() and not venv.is_symlink() and stamp.read_text() == version:
        return folders
    remove_any(venv)
    (venv / "bin").mkdir(parents=True)
    shutil.copyfile(original / "pyvenv.cfg", venv / "pyvenv.cfg")
    for packages in original.glob("lib/*/site-packages"):
        (own := venv / packages.relative_to(original)).mkdir(parents=True)
        (own / "guardrun_redirecting.py").write_text(redirecting)
        start_up = _START_UP.format(packages=str(packages), tree=str(others.tree), others=checkouts)
        (own / "guardrun-lent.pth").write_text(start_up)
    (venv / "lib64").symlink_to("lib")
    _copy_programs(original, venv)
    stamp.write_text(version)
    return folders


def _copy_programs(original: Path, venv: Path) -> None:
    # Its scripts name the folder in which it was made, which need not be where it is now.
    name = re.escape(os.fsencode(original.name))
    made_in = re.compile(
        rb"(?m)(?:(?<=['\"!])/[^\n'\"]*|/[^\s'\"]*)/" + name + rb"(?=/bin/python|['\"]*\)?$)"
    )
    for program in original.glob("bin/*"):
        own, is_python = venv / "bin" / program.name, program.name.startswith("python")
        if program.is_symlink():
            own.symlink_to(os.readlink(program))
        elif program.is_file() and (is_python or program.stat().st_size <= LARGEST_SCRIPT):
            content = program.read_bytes()
            own.write_bytes(
                content if b"\0" in content else _startable(made_in.sub(lambda _: bytes(venv), content))
            )
            shutil.copymode(program, own)
        else:
            own.symlink_to(program)


def _startable(script: bytes) -> bytes:
    """The kernel ends the path in a first line at a space. So a shell starts that Python, as pip has it."""
    found = re.match(rb"#!(/.* .*/bin/python[\d.]*)(.*)\n", script)
    if not found:
        return script
    return b"#!/bin/sh\n'''exec' \"%s\"%s \"$0\" \"$@\"\n' '''\n" % found.groups() + script[found.end() :]
