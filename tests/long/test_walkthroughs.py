"""The README, the tutorial and the example batch work as they are written."""

import re
import shutil
import time

import pytest
from box import PASSED, PROJECT, ending
from pages import blocks, page


def in_the_evening():
    """A time zone in which 07:00 is far away."""
    return f"EVE{(time.gmtime().tm_hour - 19 + 12) % 24 - 12}"


@pytest.mark.needs("javac")
@pytest.mark.parametrize("name", ["README.md", "docs/tutorial.md"])
def test_the_commands_for_a_newcomer(box, name):
    readme = page(name)
    shutil.copytree(PROJECT / "examples/shop", box.work, dirs_exist_ok=True)
    box.commit()
    box.shell("git branch -M main")
    box.write("night.toml", blocks(page("README.md"), "toml")[0])
    box.env["TZ"] = in_the_evening()
    steps = re.findall(r"^\$ (.*)\n((?:[^$`\n].*\n)*)", "".join(blocks(readme, "console")), re.MULTILINE)
    assert len(steps) > 5
    for command, shown in steps:
        done = box.shell(command)
        assert done.code == int((re.findall(r"exit(?:=|ed with )(\d+)", shown) or [0])[0]), done
        for claim in re.findall(
            r"verdict=.*exit=\d+|verdict=pass|\b\d+ passed|"
            r"CartTest.*:\d+|is new: [\w.]+|is a new failure|Proved|Wrote .*",
            shown,
        ):
            assert claim in done.out + done.err
    assert name != "README.md" or "under load" in box.read("night.html")


@pytest.mark.needs("javac")
def test_the_example_batch(box):
    shutil.copytree(PROJECT / "examples", box / "examples")
    records = box.json("batch", "examples/night.toml")

    assert [ending(box.finished(record["id"])) for record in records] == [PASSED] * 2
