"""A checkout with a tiny test suite, ./suite, which writes a report."""

import shutil
import sys

from box import PROJECT

# Each script in tests/ is a test. The runner takes --test NAME, and . for all.
RUNNER = """#!/bin/bash
bash -n code || exit 2
for file in tests/*; do
    name=${file#tests/}
    [[ $# = 0 || " $* " = *" --test . "* || " $* " = *" --test $name "* ]] || continue
    bash "$file" && result= || { result='<failure message="no"/>'; status=1; }
    rows+="<testcase classname='T' name='$name' time='${#name}'>$result</testcase>"
done
echo "<testsuite>$rows</testsuite>" >report.xml; exit $status
"""
SETTINGS = 'report = ["report.xml"]\nselect = ["--test", "{method}"]\n'


def commit_suite(box):
    """It has one test, `steady`, and a file of code, `code`. The commit is `box.head`."""
    box.write("suite", RUNNER).chmod(0o755)
    box.write(".gitignore", "report.xml\nbuild\nholding\nsecond\n")
    box.write("guardrun.toml", SETTINGS)
    box.write("tests/steady", "true")
    box.head = box.commit(code="old\n")
    return box


def git_that_first(box, script):
    """The variables with which each call of git begins with this script."""
    (git := box.root / "bin/git").parent.mkdir()
    git.write_text(f'#!/bin/bash\nBOX={box.root}\n{script}\nexec {shutil.which("git")} "$@"')
    git.chmod(0o755)
    return {"PATH": f"{git.parent}:{box.env['PATH']}"}


HEARD = f"exec {sys.executable} -I {PROJECT}/examples/runner.py"
HOLD = 'touch "$BOX/work/holding"; read -t 50 <>"$BOX/gate"'


def commit_heard(box, files=None, **tests):
    """A checkout for `HEARD`, whose tests are these scripts. Returns the commit."""
    scripts = {f"tests/{name}.sh": f'echo {name} >>"$BOX/ran"\n{script}\n' for name, script in tests.items()}
    return box.commit(**{".gitignore": "build\nholding\n"} | (files or {}) | scripts)


def ran(box):
    """The tests that have started since the last call."""
    (log := box.root / "ran").touch()
    names = log.read_text().split()
    log.unlink()
    return names


def counts(record):
    return {name: count for name, count in (record["tests"] or {}).items() if count and name != "partial"}


def names(rows):
    return [row["test"] for row in rows]
