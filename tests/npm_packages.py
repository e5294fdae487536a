"""The real clients and test runners from npm, which are installed under build/tools when a test first
needs them."""

import json
import subprocess

from box import TOOLS
from filelock import FileLock

VERSIONS = {
    "agents": {"@modelcontextprotocol/sdk": "1.32.3", "@openai/codex": "0.177.3"},
    "js": {"jest": "29.7.0", "vitest": "4.1.12"},
    "js-other": {"jest": "30.5.2", "vitest": "3.2.7"},
}


def installed(group="agents"):
    """The folder node_modules, with every package of the group at its version."""
    (prefix := TOOLS / group).mkdir(parents=True, exist_ok=True)
    modules, versions = prefix.resolve() / "node_modules", VERSIONS[group]
    with FileLock(prefix / "installing"):  # another of pytest's workers may be at it
        if any(_version(modules / name) != version for name, version in versions.items()):
            options = ("--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts", "--prefix", prefix)
            wanted = [f"{name}@{version}" for name, version in versions.items()]
            subprocess.run(["npm", "install", *options, *wanted], check=True, timeout=600)
    return modules


def _version(package):
    manifest = package / "package.json"
    return json.loads(manifest.read_bytes())["version"] if manifest.exists() else None
