"""All that guardrun can know of a build tool. Every part has a default, so a tool states only what it has."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from guardrun.host.identity import Process
REPORT_FILE = "test-results.xml"  # for the tools that write a report only when they are asked to
PYTHON_FOLDER = "guardrun-python"  # among the probes, for PYTHONPATH
NODE_FOLDER = "node_modules/guardrun"  # coverage passes over what lies below that name
OWN_OUTPUT = ".guardrun-output"  # in a workspace, for a build that would otherwise go to a shared folder
LARGEST_BUILD_FILE = 1 << 20


class Setup(NamedTuple):
    """How one checkout uses a tool, for `init`."""

    suite: tuple[str, ...]  # the command that runs all of its tests
    guarded_command: str  # as `guarded_commands` names it
    caches: tuple[str, ...]
    select: tuple[str, ...] = ()  # empty where the tool needs none
    shared_folder: str | None = None  # outside the checkout; a sandbox must let it write there
    needs_sockets: bool = False  # and so cannot run in a sandbox without a network
    settings: Mapping[str, str | bool] = {}  # any others that suit it
    can_leave_tests_out: bool = True
    gives_results: bool = True  # its suite is known to be heard, or to write a report
    heap_files: tuple[Path, ...] = ()  # those that can ask for a JVM's heap


class Chosen(NamedTuple):
    """A test that is to be selected."""

    name: str
    classname: str = ""
    id: str = ""  # if its runner selects by id

    @property
    def method(self) -> str:
        return self.name.removeprefix(f"{self.classname}.") if self.classname else self.name


class Wanted(NamedTuple):
    """What a tool goes by when it selects tests by their names."""

    tests: Sequence[Chosen]
    reports: Sequence[Path]  # the run's report files, relative to `cwd`
    cwd: Path
    checkout: Path


class Probing(NamedTuple):
    """What a tool goes by when it adds its probe to a round."""

    folder: Path  # of the probes, with no character that needs quoting
    environment: Mapping[str, str]  # the job's own
    cwd: Path
    must_run_anew: bool  # results from a cache would be no evidence
    selects: bool
    scripts: str  # the text of the command, and of the scripts that it names
    can_execute: bool = True  # the folder is not on a noexec mount


class Watcher(Protocol):
    def events(self, processes: "Sequence[Process]") -> Iterable[dict[str, object]]:
        """What has happened since the last call, in the form of GUARDRUN_EVENTS."""


class Tool:
    title = ""
    hears = ""  # the runners that its probe follows, for `doctor`
    build_files: tuple[str, ...] = ()  # one of these marks a folder as a module
    report_folders: tuple[str, ...] = ()  # in a module, each as OUTPUT/FOLDER/PATTERN
    report_options: tuple[str, ...] = ()  # they name the file that it writes a report to
    option_variables: tuple[str, ...] = ()  # lists of options, to whose end guardrun may add
    path_variables: tuple[str, ...] = ()  # the same for lists of folders
    cpu_variables: tuple[str, ...] = ()  # these tell it of a number of CPUs, which it would not see by itself
    kept_files: tuple[str, ...] = ()  # patterns for the tracked files that it keeps up to date itself
    ignored_inputs: tuple[str, ...] = ()  # patterns for the names of ignored files and folders that it needs
    build_folders: tuple[str, ...] = ()  # the names of those that it keeps in a module, and checks itself
    other_programs = ""  # a pattern for those that may start it, beside its own in `PROGRAMS`
    how_to_get_a_report = ""
    cached_output = ""  # a pattern for what it prints in place of running tests whose results it has
    how_to_run_again = ""  # tests that it takes to be up to date
    usage_error = ""  # a pattern for what it prints on a wrong call; group 1 is the complaint

    def setup_in(self, checkout: Path) -> Setup | None:
        """None if the checkout does not use this tool."""
        return None

    def starts_tests(self, program: str, arguments: Sequence[str]) -> bool:
        return True

    def only_waits(self, arguments: Sequence[str]) -> bool:
        """Whether it has another machine do the work, and so needs no turn on this one."""
        return False

    def report_arguments(self, given: Sequence[str], checkout: Path) -> list[str]:
        """What to add so that it writes a report."""
        return []

    def narrowed(self, arguments: Sequence[str], wanted: Wanted) -> list[str] | None:
        """Its arguments for only these tests, less any earlier selection.

        None if it has no such arguments.
        """
        return None

    def probe_variables(self, probing: Probing) -> dict[str, str]:
        """What to add to the environment so that it is heard. Empty where that could break the job."""
        return {}

    def watcher(self, environment: Mapping[str, str]) -> Watcher | None:
        """For a tool that can only be followed through the job's processes."""
        return None

    def own_output(self, environment: Mapping[str, str], cwd: Path, workspace: Path | None) -> dict[str, str]:
        """The variables that keep this tree's build apart from that of the repository's other checkouts."""
        return {}

    def environments(
        self, environment: Mapping[str, str], cwd: Path, programs: Collection[str]
    ) -> dict[str, Path]:
        """This folder's virtual environments, each with the variable that selects it."""
        return {}

    def is_build_folder(self, folder: Path) -> bool:
        is_in_a_module = not self.build_files or self.is_used_in(folder.parent)
        return folder.name in self.build_folders and is_in_a_module

    def instead_of_publishing(self, arguments: Sequence[str]) -> str | None:
        """What to do, if these would put its build where the user's own builds look for it."""
        return None

    def takes_other_code(self, arguments: Sequence[str], cwd: Path) -> tuple[str, str] | None:
        """The cause and the remedy, if these make it take a part of this repository from elsewhere."""
        return None

    def against_daemons(self, scratch: Path) -> dict[str, str]:
        """The variables that keep it from handing its work to a daemon outside the run."""
        return {}

    def with_kept_daemon(self, folder: Path, seconds: float) -> dict[str, str]:
        """The same, but for a daemon that it registers in this folder. Empty if it can keep none."""
        return {}

    def last_daemon_in(self, folder: Path) -> int | None:
        """The PID of the one that has served it last, by its own word."""
        return None

    def skips_tests_for(self, report: Path) -> bool:
        """Whether it takes this report of an earlier build to mean that those tests need not run."""
        return False

    def is_used_in(self, folder: Path) -> bool:
        return any((folder / name).is_file() for name in self.build_files)

    def module_files(self, checkout: Path) -> list[Path]:
        """The build files of the root, and of modules up to two folders down."""
        patterns = [
            f"{folders}{name}" for folders in ("", "[!.]*/", "[!.]*/[!.]*/") for name in self.build_files
        ]
        return [path for pattern in patterns for path in sorted(checkout.glob(pattern))]


def beside(files: Sequence[Path], name: str, checkout: Path) -> tuple[str, ...]:
    return tuple(dict.fromkeys(str(file.with_name(name).relative_to(checkout)) for file in files))


def text_of(path: Path) -> str:
    """Good enough to search. Empty if it cannot be read, as in another account's home."""
    with suppress(OSError):
        if path.is_file():
            with open(path, encoding="utf-8", errors="replace") as file:
                return file.read(LARGEST_BUILD_FILE)
    return ""
