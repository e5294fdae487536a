import argparse
import compileall
import math
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from box import PROJECT, ending
from users import as_user, unused_uid

from chaos.storm import Storm

NAMESPACES = ("unshare", "--map-root-user", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child")


def main():
    parser = argparse.ArgumentParser("make chaos ARGS=…")
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--faults", type=int, default=500)
    parser.add_argument("--minutes", type=float, default=math.inf, help="start no more runs after this long")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--evidence", type=Path, help="copy the storm's files there if a promise is broken")
    parser.add_argument(
        "--lie", action="store_true", help="show the checker each failure as a pass, to see it object"
    )
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()

    return blow(arguments) if arguments.inside else enter_namespaces(arguments)


def enter_namespaces(arguments):
    """There the storm can signal no outsider and fill no real disk, and nothing outlives it."""
    with TemporaryDirectory() as folder:
        prefix = ()
        if os.geteuid() == 0:  # the kernel holds root to no limit on threads
            compileall.compile_dir(PROJECT / "guardrun", quiet=1)
            shutil.chown(folder, unused_uid())
            prefix = as_user(unused_uid(), "true")
        again = [sys.executable, "-m", "chaos", *sys.argv[1:], "--inside", folder]
        # bash stays as process 1, to reap orphans.
        command = [*prefix, *NAMESPACES, "bash", "-c", '"$@"; exit', "-", *again]
        code = subprocess.call(command, cwd=PROJECT / "tests")
        if arguments.evidence and Path(folder, "evidence").exists():
            shutil.move(Path(folder, "evidence"), arguments.evidence)
        return code


def blow(arguments):
    assert os.getppid() == 1, "--inside is only for the storm's own namespace"
    storm = Storm(arguments.inside / "storm", arguments.seed, lies=arguments.lie)
    storm.blow(arguments.runs, arguments.faults, 60 * arguments.minutes)
    print_counts("jobs", Counter(map(describe_ending, storm.jobs)))
    print_counts("faults", storm.faults.done)
    print_counts("checks of what verdicts rest on", storm.checker.source_checks)
    bystanders = storm.bystanders
    print(f"{bystanders.total:,} bystanders, {bystanders.on_recorded_pids:,} on a PID from a ledger")
    print(storm.checker.daemon_summary())
    broken = len(storm.checker.broken)
    print(f"Checks that failed, as said above: {broken}" if broken else "Every promise held.")
    if storm.checker.broken and arguments.evidence:
        subprocess.run(["cp", "-r", storm.box.root, arguments.inside / "evidence"], check=False)
    return int(bool(storm.checker.broken))


def describe_ending(job):
    return ending(job.record).rpartition(" ")[0] if job.record else "refused, or its record destroyed"


def print_counts(heading, counts):
    print(f"{counts.total():,} {heading}")
    for what, count in counts.most_common():
        print(f"{count:7,} {what}")


sys.exit(main())
