"""What every command has in common, and guardrun as an installed package."""

import re
import shutil
import sys

import pytest
from box import GUARDRUN, PROJECT

from guardrun import __version__
from guardrun.cli.dispatch import SUMMARIES
from guardrun.daemon import unit


@pytest.mark.parametrize("command", SUMMARIES)
def test_each_command_has_help_with_an_example(box, command):
    done = box.guardrun(command, "--help")

    assert done.code == 0
    assert f"guardrun {command}" in done.out.partition("\nexample:\n")[2]


def test_mistakes_get_a_hint(box):
    assert "Did you mean status?" in box.refusal("stauts")
    assert "There is no command to run" in box.refusal("run", "--")
    assert box.guardrun("--version").out == f"guardrun {__version__}\n"


def test_another_system_gets_one_sentence(box):
    done = box.spawn(
        sys.executable, "-c", "import sys, guardrun.cli as c; sys.platform = 'darwin'; c.main()"
    ).finish()

    assert (done.code, done.err.count("\n")) == (125, 1)
    assert "only on Linux" in done.err


def test_bash_completes_commands_and_flags(box):
    def complete(*words):
        script = f"""source <(guardrun completion bash); COMP_WORDS=(guardrun {" ".join(words)})
            COMP_CWORD={len(words)}; _shtab_guardrun; echo "${{COMPREPLY[@]}}" """
        return box.shell(script).out.split()

    assert complete("sub") == ["submit"]
    assert complete("run", "--disk-f") == ["--disk-floor"]


@pytest.mark.parametrize(
    ("words", "unwanted"),
    [
        (("--help",), "asyncio pydantic rich jinja2 psutil"),
        (("status", "--json"), "asyncio pydantic rich jinja2 psutil"),
        (("wait",), "asyncio pydantic rich jinja2 psutil xml"),
        (("run", "true"), "pydantic rich jinja2"),
    ],
)
def test_a_command_imports_only_what_it_needs(box, words, unwanted):
    box.guardrun(*words)
    box.inject(log_opens=box.root / "opens")
    box.guardrun(*words)
    packages = set(re.findall(r"/(\w+)/(?:__pycache__/)?__init__\.", (box.root / "opens").read_text()))

    assert "guardrun" in packages
    assert packages & set(unwanted.split()) == set()


def test_without_settings_nothing_imports_pydantic(box):
    box.inject(log_opens=box.root / "opens")
    box.guardrun("config", env={name: None for name in box.env if name.startswith(("GUARDRUN", "XDG"))})
    assert "pydantic" not in (box.root / "opens").read_text()

    box.guardrun("config", env={"XDG_CACHE_HOME": None})
    assert "pydantic" in (box.root / "opens").read_text()


def test_names_cannot_drive_the_terminal(box):
    hostile = "\x1b]0;title\x07\x1b[2J\nguardrun: forged"
    box.run("exit 1", "--name", hostile)
    box.start("hold", "--name", hostile)
    box.holding()

    for command in ("list", "show", "status", "report", "audit"):
        done = box.guardrun(command)
        assert "forged" in done.out
        assert not re.search(r"[\x1b\x07]|^guardrun: forged", done.out + done.err, re.MULTILINE)


def test_the_unit_in_systemd_is_the_one_that_install_writes():
    shipped = (PROJECT / "systemd/guardrun.service").read_text()

    assert shipped.endswith(unit.TEXT.format(command="%h/.local/bin/guardrun daemon run", environment=""))


def test_the_demo_works_without_a_jdk_and_with_little_room(box):
    (box / "bin").mkdir()
    for program in ("bash", "sh", "env", "mktemp", "cp", "rm", "dirname", "sleep", "setsid", "git"):
        (box / "bin" / program).symlink_to(shutil.which(program))
    box.write("bin/guardrun", f'#!/bin/sh\nexec {" ".join(GUARDRUN)} "$@"').chmod(0o755)
    cramped = {"PATH": str(box / "bin"), "GUARDRUN_DISK_FLOOR": "900TiB"}
    done = box.spawn(PROJECT / "examples/demo.bash", env=cramped).finish()

    assert done.code == 0, done
    assert "little room" in done.out
    assert "no JDK here" in done.out
    assert "reason=stalled" in done.err
    assert "left processes behind" in done.err
