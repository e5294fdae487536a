import argparse
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from box import NAMESPACES, ending

from chaos.storm import Storm


def main():
    parser = argparse.ArgumentParser("make chaos ARGS=…")
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--faults", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--evidence", type=Path, help="copy the state directory there if a promise is broken")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.inside:
        # In namespaces of its own, the storm can signal no outsider and fill no real disk, and nothing
        # outlives it. bash stays as process 1, to reap orphans.
        with TemporaryDirectory() as folder:
            again = [sys.executable, "-m", "chaos", *sys.argv[1:], "--inside", folder]
            return subprocess.call([*NAMESPACES, "--kill-child", "bash", "-c", '"$@"; exit', "-", *again])

    assert os.getppid() == 1, "--inside is only for the storm's own namespace"
    storm = Storm(arguments.inside, arguments.seed)
    storm.blow(arguments.runs, arguments.faults)

    endings = Counter(
        ending(job.record).rpartition(" ")[0] if job.record else "refused, or its record destroyed"
        for job in storm.jobs
    )
    for heading, counts in (("jobs", endings), ("faults", storm.faults.done)):
        print(
            f"{counts.total():,} {heading}", *(f"{n:7,} {what}" for what, n in counts.most_common()), sep="\n"
        )
    print(
        f"{storm.bystanders.total:,} bystanders, {storm.bystanders.on_recorded_pids:,} on a PID from a ledger"
    )
    print(storm.checker.daemon_summary())
    print(*storm.checker.broken or ["All six promises held."], sep="\n")
    if storm.checker.broken and arguments.evidence:
        subprocess.run(["cp", "-a", storm.box.root, arguments.evidence], check=False)
    return int(bool(storm.checker.broken))


sys.exit(main())
