"""Runs git: in a user's checkout, where it only reads, and in a repository of guardrun's own."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from guardrun.config.checkouts import is_checkout
from guardrun.errors import Refusal
from guardrun.host.deadline import Deadline
from guardrun.host.spawn import HelperResult, run_helper
from guardrun.words import shortened

OLDEST_GIT = "2.25"  # for `rev-parse --show-object-format`

# No index lock, which would break the user's own git; no fsmonitor, which would start a daemon; no hooks.
_HARMLESS = ("--no-optional-locks", "-c", "core.fsmonitor=false", "-c", f"core.hooksPath={os.devnull}")
# Other GIT_ variables come from a git hook, and are about that hook's commit and not this folder.
_ABOUT_THE_INSTALLATION = ("GIT_CONFIG_", "GIT_EXEC_PATH")
_FOR_A_JOB = (
    r"^(core\.(autocrlf|eol|filemode|excludesfile)|submodule\.(.*\.)?(url|active|ignore)"
    r"|remote\..*\.(url|fetch)|branch\..*\.(remote|merge)|user\.(name|email))$"
)


class GitError(Refusal):
    """What git said when it failed."""


class Git(NamedTuple):
    """How to run git in one place. All the calls share one deadline."""

    folder: Path
    environment: Mapping[str, str]
    deadline: Deadline

    @classmethod
    def in_checkout(cls, checkout: Path, environment: Mapping[str, str], deadline: Deadline) -> "Git":
        """With the user's own configuration, which says what is ignored and which checkouts are safe."""
        kept = {
            name: value
            for name, value in environment.items()
            if not name.startswith("GIT_") or name.startswith(_ABOUT_THE_INSTALLATION)
        }
        return cls(checkout, kept | {"GIT_NO_LAZY_FETCH": "1"}, deadline)

    @classmethod
    def in_own(cls, git_dir: Path, environment: Mapping[str, str], deadline: Deadline) -> "Git":
        """With no configuration but the repository's, so that nothing of the user's runs or interferes."""
        needed = ("PATH", "LD_LIBRARY_PATH", "GIT_EXEC_PATH")
        kept = {name: environment[name] for name in needed if name in environment}
        own = {"GIT_DIR": str(git_dir), "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
        return cls(git_dir, kept | own | {"GIT_NO_LAZY_FETCH": "1"}, deadline)

    def with_variables(self, **variables: str) -> "Git":
        return self._replace(environment={**self.environment, **variables})

    def with_index(self, index: Path) -> "Git":
        return self.with_variables(GIT_INDEX_FILE=str(index))

    def with_files_in(self, folder: Path) -> "Git":
        return self.with_variables(GIT_WORK_TREE=str(folder))._replace(folder=folder)

    def attempt(self, *arguments: str, input: bytes = b"") -> HelperResult:
        command = ["git", *_HARMLESS, "-C", str(self.folder), *arguments]
        return run_helper(command, self.deadline, self.environment, input=input)

    def run(self, *arguments: str, input: bytes = b"") -> bytes:
        result = self.attempt(*arguments, input=input)
        if not result.succeeded:
            raise GitError(self.too_old() or f"git {arguments[0]} failed: {complaint(result)}")
        return result.output

    def version(self) -> str:
        found = re.search(
            rb"\d+(\.\d+)+", run_helper(["git", "version"], self.deadline, self.environment).output
        )
        return found[0].decode() if found else ""

    def too_old(self) -> str | None:
        """What to say, if it is."""
        version = self.version()
        if version and tuple(map(int, version.split("."))) < tuple(map(int, OLDEST_GIT.split("."))):
            return f"git is version {version}, and guardrun needs {OLDEST_GIT} or later. Upgrade git"
        return None

    def text(self, *arguments: str, input: bytes = b"") -> str:
        return os.fsdecode(self.run(*arguments, input=input)).rstrip("\n")

    def entries(self, *arguments: str, input: bytes = b"") -> list[str]:
        """The output of a command that was given -z."""
        return os.fsdecode(self.run(*arguments, input=input)).split("\0")[:-1]

    def has(self, object_id: str) -> bool:
        return self.attempt("cat-file", "-e", object_id).succeeded

    def config(self, pattern: str) -> dict[str, str]:
        """The settings whose names match."""
        found = os.fsdecode(self.attempt("config", "-z", "--path", "--get-regexp", pattern).output)
        return dict(entry.partition("\n")[::2] for entry in found.split("\0") if entry)

    def config_for_a_job(self) -> dict[str, str]:
        """The settings that decide what git says of the files, the submodules and the remotes.

        A password in a URL stays behind."""
        found = self.config(_FOR_A_JOB)
        return {
            key: re.sub(r"(?<=://)[^/@]*@", "", value) if value.startswith("http") else value
            for key, value in found.items()
        }

    def ids_on_disk(self, names: Sequence[str]) -> dict[str, str]:
        """Those that `git add` would give these files."""
        if not names:
            return {}
        quoted = (
            '"' + re.sub(r'["\\\n]', lambda found: f"\\{ord(found[0]):03o}", name) + '"' for name in names
        )
        ids = self.text("hash-object", "--stdin-paths", input=os.fsencode("\n".join(quoted))).split()
        return dict(zip(names, ids, strict=True))


def complaint(result: HelperResult) -> str:
    """git's own error, on one line."""
    lines = (re.sub(r"^(fatal|error): ", "", line.strip()) for line in result.errors.splitlines())
    said = "; ".join(filter(None, lines)).replace(":; ", ": ").rstrip(".")
    return shortened(said, 400) or f"it exited with {result.status}"


def terminated(entries: Iterable[str]) -> bytes:
    """The input of a command that was given -z."""
    return os.fsencode("".join(f"{entry}\0" for entry in entries))


def object_format_of(commit: str) -> str:
    return "sha1" if len(commit) == 40 else "sha256"


def create_git_dir(git_dir: Path, config: Mapping[str, str], object_format: str) -> None:
    """What `git init` makes, less the templates and hooks. It counts as a repository once it has a HEAD."""
    for folder in ("objects/info", "objects/pack", "refs/heads", "refs/tags", "info"):
        (git_dir / folder).mkdir(parents=True, exist_ok=True)
    version = {"core.repositoryFormatVersion": "0"}
    if object_format != "sha1":
        version = {"core.repositoryFormatVersion": "1", "extensions.objectFormat": object_format}
    lines = []
    for key, value in (version | dict(config)).items():
        section, *middle, name = key.split(".")
        subsection = f" {_quoted('.'.join(middle))}" if middle else ""
        lines.append(f"[{section}{subsection}]\n\t{name} = {_quoted(value)}\n")
    (git_dir / "config").write_bytes(os.fsencode("".join(lines)))


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", r"\n") + '"'


def ask_git(folder: Path, environment: Mapping[str, str], *arguments: str) -> str:
    """Empty outside a checkout, and where git says no."""
    if not is_checkout(folder):
        return ""
    git = Git.in_checkout(folder, environment, Deadline(60, waiting_for="git"))
    if (result := git.attempt(*arguments)).status not in (0, 1):
        raise GitError(f"git cannot read {folder}: {complaint(result)}")
    return os.fsdecode(result.output)
