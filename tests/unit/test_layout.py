"""The package's public names, and the rules of its layout that import-linter cannot check."""

import ast
import re

from box import PROJECT

import guardrun


def test_the_public_names():
    public = {"Client", "Live", "Outcome", "Reason", "Record", "Refusal", "State", "Status", "Verdict"}

    assert set(guardrun.__all__) == {*public, "__version__"}
    assert {getattr(guardrun, name).__name__ for name in public} == public
    assert not hasattr(guardrun, "Settings")
    assert (PROJECT / "guardrun/py.typed").exists()


def test_only_the_store_spells_the_name_of_a_file_in_the_state_directory():
    sources = [path for path in (PROJECT / "guardrun").rglob("*.py") if path.parent.name != "store"]
    spelling = re.compile(r"""\b(run|store)(\.path)? / f?["']""")

    assert [path.name for path in sources if spelling.search(path.read_text())] == []


TOOL_NAMES = re.compile(
    r"maven|\bmvn|surefire|gradle|kompile|pytest|cargo|nextest|\bsbt|jest|\bnpm\b|test\.bash", re.I
)
HELP_TEXTS = (
    "cli/commands/",
    "cli/dispatch.py",
    "config/settings.py",
    "agents/mcp/server.py",
    "agents/init/instructions.py",
)


def words_of_code(path):
    """Its names and strings. Comments and docstrings may give examples."""
    tree = ast.parse(path.read_text())
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in set(ast.walk(tree)) - docstrings:
        yield from (value for _, value in ast.iter_fields(node) if isinstance(value, str))


def test_only_the_tools_modules_name_a_build_tool():
    package, allowed = PROJECT / "guardrun", ("tools/", "results/dialects/", *HELP_TEXTS)
    sources = [
        path for path in package.rglob("*.py") if not str(path.relative_to(package)).startswith(allowed)
    ]
    found = [(path.name, word) for path in sources for word in words_of_code(path) if TOOL_NAMES.search(word)]
    assert [one for one in found if "guardrun run --" not in one[1]] == []
