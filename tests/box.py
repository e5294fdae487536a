"""A guardrun of a test's own: home, state, lock file and working directory. The jobs are bash scripts."""

import fcntl
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

PROJECT = Path(__file__).parents[1]
PROGRAMS = PROJECT / "tests/programs"
RELEASES = ("dd1b608", "393150f", "043d5c4")
TOOLS = PROJECT / "build/tools"
GUARDRUN = (sys.executable, "-P", "-m", "guardrun")
NAMESPACES = ("unshare", "--mount", "--pid", "--fork", "--mount-proc", *["-r"] * bool(os.geteuid()))
PATIENCE = 45
# A job calls `hold` to say that it is there, and to wait without using CPU until the test lets it go.
PRELUDE = 'hold() { touch "$BOX/work/${1:-holding}"; read -t 50 <>"$BOX/gate"; }; '


def wait_for(condition, seconds=PATIENCE):
    end = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < end, f"still not true after {seconds} s"
        time.sleep(0.02)
    return value


def process_state(pid):
    """R, S, T and so on, or None for a process that has ended, and so has given up its locks."""
    with suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].split()
        state, threads = fields[0].decode(), int(fields[17])
        # The state is the first thread's, and the files stay open until the last has gone.
        return None if state in "ZX" and threads <= 1 else state
    return None


def kill_together(*pids):
    """So that neither has the time to notice the other's death."""
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not any(map(process_state, pids)))


def kill_all_watchers(pids):
    """The sentinel too, as a reboot does, so that the run is left for the next comer to recover."""
    parents = {int(stat.parent.name): _parent_in(stat) for stat in Path("/proc").glob("[0-9]*/stat")}
    kill_together(*(pid for pid, parent in parents.items() if parent == pids["keeper"]), pids["keeper"])


def _parent_in(stat):
    with suppress(OSError):
        return int(stat.read_bytes().rpartition(b") ")[2].split()[1])
    return None


def ending(record):
    """As in "interrupted timeout none 124"."""
    parts = (record[field] for field in ("outcome", "reason", "verdict", "exit_code"))
    return " ".join(str(part) for part in parts if part is not None)


PASSED = "completed pass 0"


def bash(script):
    return ("--", "bash", "-c", PRELUDE + script)


class Done(NamedTuple):
    code: int
    stdout: bytes
    err: str

    @property
    def out(self):
        return self.stdout.decode()


class Background(subprocess.Popen):
    def finish(self):
        stdout, stderr = self.communicate(timeout=PATIENCE)
        return Done(self.returncode, stdout, (stderr or b"").decode(errors="replace"))


class Box:
    def __init__(self, root):
        self.root, self.work, self.home = root, root / "work", root / "home"
        self.state, self.lock = root / "state", root / "heavy.lock"
        self.work.mkdir()
        self.home.mkdir()
        os.mkfifo(root / "gate")
        self._gate = os.open(root / "gate", os.O_RDWR)
        self._children = []
        self._faults = {}
        self.prefix = ()
        self.env = {
            "BOX": str(root),
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            # Or a job's pytest would spend its time on deleting the folders of earlier test sessions.
            "PYTEST_DEBUG_TEMPROOT": str(root),
            "GUARDRUN_STATE_DIR": str(self.state),
            "GUARDRUN_LOCK_FILE": str(self.lock),
            # Whatever room this machine has.
            "GUARDRUN_DISK_FLOOR": "1MiB",
            "GUARDRUN_DISK_MARGIN": "0",
            "GUARDRUN_MEMORY_RESERVE": "16MiB",
            "GUARDRUN_GRACE": "3s",
        } | {name: os.environ[name] for name in ("JAVA_HOME", "LD_LIBRARY_PATH") if name in os.environ}

    def __truediv__(self, name):
        return self.work / name

    def write(self, name, text=""):
        (path := self / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def read(self, name):
        return (self / name).read_text()

    def spawn(self, *command, env=None, cwd=None, **options):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        variables = {name: value for name, value in (self.env | (env or {})).items() if value is not None}
        words = [*self.prefix, "env", "-C", cwd or self.work, *command]
        self._children.append(child := Background(words, env=variables, **streams | options))
        return child

    def shell(self, script, **options):
        return self.spawn("bash", "-c", PRELUDE + script, **options).finish()

    def guardrun(self, *words, **options):
        return self.spawn(*GUARDRUN, *words, **options).finish()

    def json(self, command, *words, **options):
        done = self.guardrun(command, "--json", *words, **options)
        assert done.stdout, done.err
        return json.loads(done.stdout)

    def refusal(self, *words, **options):
        """The one line with which guardrun refuses."""
        done = self.guardrun(*words, **options)
        assert (done.code, done.stdout, done.err.count("\n")) == (125, b"", 1), done
        return done.err

    def start(self, script, *flags, **options):
        return self.spawn(*GUARDRUN, "run", *flags, *bash(script), **options)

    def run(self, script, *flags, **options):
        """The final record of a foreground run. `last` is what the command printed."""
        result = self.root / "result.json"
        self.last = self.start(script, "--result", result, *flags, **options).finish()
        assert result.exists(), self.last
        record = json.loads(result.read_bytes())
        assert record["exit_code"] == self.last.code
        return record

    def rerun(self, *flags, run="last", **options):
        """Like `run`."""
        (result := self.root / "result.json").unlink(missing_ok=True)
        self.last = self.guardrun("rerun", run, "--result", result, *flags, **options)
        assert result.exists(), self.last
        return json.loads(result.read_bytes())

    def submit(self, script, *flags, **options):
        self.last = self.guardrun("submit", *flags, *bash(script), **options)
        assert self.last.code == 0, self.last
        return self.last.out.strip()

    def folder(self, run_id):
        return self.state / "runs" / run_id[:4] / run_id

    def records(self):
        """Oldest first, and straight from the files: a command would be slow to poll."""
        return [json.loads(path.read_bytes()) for path in sorted(self.state.glob("runs/*/*/run.json"))]

    def record(self, run_id):
        return json.loads((self.folder(run_id) / "run.json").read_bytes())

    def events(self, run_id):
        """The name of each event so far. The first are written a moment after the job has started."""
        with suppress(FileNotFoundError):
            return re.findall(r'"event": "(\w+)"', (self.folder(run_id) / "events.jsonl").read_text())
        return []

    def finished(self, run_id):
        wait_for(lambda: not (self.state / "active" / run_id).exists())
        return self.record(run_id)

    def holding(self, name="holding"):
        """The newest running record, once a job has called `hold`."""
        wait_for((self / name).exists)
        return wait_for(lambda: [r for r in self.records() if r["state"] == "running" and r["pids"]["job"]])[
            -1
        ]

    def release(self, jobs=1):
        os.write(self._gate, b"\n" * jobs)

    def waiting(self, text, count=1):
        """The queued runs that wait for something with this text, once there are that many."""

        def matching():
            found = [r for r in self.json("status")["queued"] if text in (r["live"]["waiting_for"] or "")]
            return found if len(found) >= count else None

        return wait_for(matching)

    def is_locked(self):
        with open(self.lock) as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def processes(self):
        """The command line of everything that this box has started, by PID, found without guardrun's help."""
        found = {}
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                is_marked = os.fsencode(f"BOX={self.root}\0") in (folder / "environ").read_bytes()
                command = os.fsdecode((folder / "cmdline").read_bytes()).replace("\0", " ")
                if is_marked or f"{self.root}/" in command or (folder / "cwd").readlink() == self.work:
                    found[int(folder.name)] = command
        return {pid: command for pid, command in found.items() if process_state(pid)}

    def housekeeping_done(self):
        def is_running():
            return any("internal tidy" in command for command in self.processes().values())

        # Twice, since one look can fall between a process and the child in which it goes on.
        wait_for(lambda: not is_running() and not is_running())

    def inject(self, **faults):
        """Have every Python in the box suffer these faults of programs/faults.py."""
        (site := self.root / "site").mkdir(exist_ok=True)
        shutil.copy(PROGRAMS / "faults.py", site / "sitecustomize.py")
        self._faults |= faults
        (site / "draft").write_text(json.dumps(self._faults, default=str))
        (site / "draft").replace(site / "faults.json")
        self.env["PYTHONPATH"] = str(site)

    def mount_small_disk(self, folder, options="size=64m"):
        """From now on, the box's commands see a private tmpfs there. Returns the test's own way to it."""
        folder.mkdir(exist_ok=True)
        user = ("--user", "--map-root-user") if os.geteuid() else ()
        script = 'mount -t tmpfs -o "$1" small "$2" && echo mounted && exec cat'
        mount = ("unshare", "--mount", *user, "sh", "-c", script, "sh", options, folder)
        holder = self.spawn(*mount, stdin=subprocess.PIPE, cwd="/", env={"BOX": None})
        assert holder.stdout.readline() == b"mounted\n", holder.finish()
        self.prefix = (
            "nsenter",
            f"--target={holder.pid}",
            "--mount",
            *["--user", "--preserve-cred"] * bool(user),
        )
        return Path(f"/proc/{holder.pid}/root{folder}")

    def commit(self, **files):
        for name, text in files.items():
            self.write(name, text)
        done = self.shell("git init -q && git add -A && git -c user.name=t -c user.email=t@t commit -qm work")
        assert done.code == 0, done
        return self.shell("git rev-parse HEAD").out.strip()

    def close(self):
        self.release(100)
        for child in self._children:
            child.kill()
        for _ in range(100):
            if not (left := self.processes()):
                break
            for pid in left:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        for child in self._children:
            with child:
                pass
        os.close(self._gate)


def reporting(**results):
    """A script that writes report.xml, with each test's result: pass, fail, flaky or skip."""
    marks = {
        "pass": "",
        "fail": '<failure message="wrong"/>',
        "flaky": "<flakyFailure/>",
        "skip": "<skipped/>",
    }
    rows = (
        f'<testcase classname="T" name="{name}">{marks[result]}</testcase>'
        for name, result in results.items()
    )
    return f"echo '<testsuite>{''.join(rows)}</testsuite>' >report.xml; "


def is_part_of(stored, shown):
    """Whether a later release shows all that an earlier one has stored."""
    if isinstance(stored, dict):
        return all(name in shown and is_part_of(value, shown[name]) for name, value in stored.items())
    if isinstance(stored, list):
        return len(stored) == len(shown) and all(map(is_part_of, stored, shown))
    return stored == shown
