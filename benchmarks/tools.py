"""guardrun and its peers behind one interface. Each works in a folder of its own."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any, Self

import psutil

from benchmarks.measuring import wait_for

PROJECT = Path(__file__).parents[1]
PROGRAM = Path(sys.executable).with_name("guardrun")
INSTALLED = PROJECT / "build/peers"
SLOTS = 2


class Missing(Exception):
    """Why a peer could not be installed."""


def installed(program: str, *steps: list[Any]) -> str:
    INSTALLED.mkdir(parents=True, exist_ok=True)
    if (INSTALLED / program).exists():
        return str(INSTALLED / program)
    for step in steps:
        try:
            subprocess.run(step, cwd=INSTALLED, check=True, capture_output=True, timeout=600)
        except (OSError, subprocess.SubprocessError):
            raise Missing(f"`{shlex.join(map(str, step))}` failed") from None
    return str(INSTALLED / program)


class Tool:
    name = ""
    can_queue = False

    def __init__(self, parent: Path, label: str = "") -> None:
        self.folder = parent / (label or type(self).__name__)
        (self.folder / ".config").mkdir(parents=True)
        inherited = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
        self.environment = inherited | {"HOME": str(self.folder), "LANG": "C.UTF-8"}

    def start(self, *command: Any, **options: Any) -> subprocess.Popen[bytes]:
        quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, **quiet | options)

    def call(self, *command: Any) -> None:
        # No timeout here: with one, Popen polls, and the figures would be rounded up.
        if code := self.start(*command).wait():
            raise RuntimeError(f"{command} exited with {code}")

    def output_of(self, *command: Any) -> bytes:
        return self.start(*command, stdout=subprocess.PIPE).communicate(timeout=60)[0]

    def running(self, *job: str) -> list[Any]:
        """The command that takes a turn, and returns when the job has ended."""
        raise NotImplementedError

    def running_beside(self, lane: int, *job: str) -> list[Any]:
        """The same for a short run, which takes one of `SLOTS` places beside the heavy job."""
        raise NotImplementedError

    def queueing(self, *job: str) -> list[Any]:
        raise NotImplementedError

    def daemon(self) -> int:
        raise NotImplementedError

    def forget(self) -> None:
        """Delete the logs."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.can_queue:
            (daemon := psutil.Process(self.daemon())).terminate()
            daemon.wait(60)


class Guardrun(Tool):
    name = "guardrun"
    can_queue = True

    def __init__(self, parent: Path, label: str = "", program: Path = PROGRAM) -> None:
        super().__init__(parent, label)
        self.program = program
        self.state = self.folder / ".local/state/guardrun"
        settings = f'lock_file = "{self.folder}/lock"\ndisk_floor = "1GiB"\ntimeout = "45m"\njvm_cpus = 2\n'
        (self.folder / "guardrun.toml").write_text(settings)
        (self.folder / ".gitignore").write_text("/.cache/\n/.local/\n")  # the folder is the home too
        self.call("sh", "-c", "git init && git add . && git -c user.name=b -c user.email=b@b commit -m b")

    def running(self, *job: str) -> list[Any]:
        return [self.program, "run", *job]

    def running_beside(self, lane: int, *job: str) -> list[Any]:
        return self.running("--slots", "1", "--slot-capacity", str(SLOTS), *job)

    def queueing(self, *job: str) -> list[Any]:
        return [self.program, "submit", *job]

    def json(self, *words: str) -> Any:
        return json.loads(self.output_of(self.program, *words, "--json"))

    def daemon(self) -> int:
        return int(self.json("daemon", "start")["pid"])


class Flock(Tool):
    name = "flock + timeout"

    def running(self, *job: str) -> list[Any]:
        return ["flock", "-o", "lock", "timeout", "45m", *job]

    def running_beside(self, lane: int, *job: str) -> list[Any]:
        return ["flock", "-o", f"slot-{lane % SLOTS}", "timeout", "45m", *job]


class TaskSpooler(Tool):
    name = "task-spooler"
    can_queue = True

    def __enter__(self) -> Self:
        unpack = ["sh", "-c", "dpkg-deb --extract task-spooler_*.deb tsp"]
        self._program = installed("tsp/usr/bin/tsp", ["apt-get", "download", "task-spooler"], unpack)
        self.environment |= {"TS_SOCKET": str(self.folder / "socket"), "TMPDIR": str(self.folder)}
        return self

    def running(self, *job: str) -> list[Any]:
        return [self._program, "-n", "-f", *job]

    def running_beside(self, lane: int, *job: str) -> list[Any]:
        return ["env", f"TS_SOCKET={self.folder}/short", f"TS_SLOTS={SLOTS}", *self.running(*job)]

    def __exit__(self, *details: object) -> None:
        self.call("env", f"TS_SOCKET={self.folder}/short", self._program, "-K")
        super().__exit__(*details)

    def queueing(self, *job: str) -> list[Any]:
        return [self._program, *job]

    def daemon(self) -> int:
        self.call(self._program)
        servers = (p for p in psutil.process_iter(["name", "environ"]) if p.info["name"] == "tsp")
        return next(p.pid for p in servers if (p.info["environ"] or {}).get("HOME") == str(self.folder))


class AgentTaskQueue(Tool):
    name = "tq"

    def __enter__(self) -> Self:
        steps = [sys.executable, "-m", "venv", "tq"], ["tq/bin/pip", "install", "agent-task-queue"]
        self._program = installed("tq/bin/tq", *steps)
        return self

    def running(self, *job: str) -> list[Any]:
        return [self._program, "--data-dir", self.folder, "run", *job]

    def running_beside(self, lane: int, *job: str) -> list[Any]:
        capacity = f"--queue-capacity=short={SLOTS}"
        return [self._program, "--data-dir", self.folder, capacity, "run", "--queue", "short", *job]


class Pueue(Tool):
    name = "pueue"
    can_queue = True

    def __enter__(self) -> Self:
        create = ["micromamba", "create", "--yes", "-c", "conda-forge", "--prefix", INSTALLED / "pueue"]
        self._program = installed("pueue/bin/pueue", [*create, "pueue"])
        self.environment["XDG_RUNTIME_DIR"] = str(self.folder)
        self._daemon = self.start(f"{self._program}d")
        wait_for(lambda: self.start(self._program, "status").wait() == 0)
        self.call(self._program, "group", "add", "--parallel", str(SLOTS), "short")
        return self

    def running(self, *job: str) -> list[Any]:
        add_and_wait = '"$0" wait --quiet "$("$0" add --print-task-id "$1")"'
        return ["sh", "-c", add_and_wait, self._program, shlex.join(job)]

    def running_beside(self, lane: int, *job: str) -> list[Any]:
        return [self._program, "add", "--group", "short", shlex.join(job)]

    def queueing(self, *job: str) -> list[Any]:
        return [self._program, "add", shlex.join(job)]

    def daemon(self) -> int:
        return self._daemon.pid

    def forget(self) -> None:
        self.call(self._program, "clean")


PEERS = Flock, TaskSpooler, AgentTaskQueue, Pueue
