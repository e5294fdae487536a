"""Prints each measure beside its target. Arguments choose measures by a part of their name.

With the argument `alone`, the peers are left out.
"""

import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import compared, day, evidence, guards, hook, release, remote, scaling, source, suites, warm
from benchmarks.tools import PEERS, Guardrun, Missing

MEASURES = (
    warm.go_after_an_edit,
    warm.gradle_after_an_edit,
    warm.pytest_after_an_edit,
    warm.maven_after_an_edit,
    warm.cargo_after_an_edit,
    warm.jest_after_an_edit,
    warm.known_verdict,
    compared.start_up,
    compared.status,
    hook.hook,
    compared.foreground_hand_off,
    compared.queued_hand_off,
    day.working_day,
    compared.output,
    compared.idle_daemon,
    guards.watching,
    guards.floor_reaction,
    guards.stopping,
    scaling.history,
    scaling.queue,
    scaling.daemons_cpu,
    scaling.cancelling,
    scaling.report,
    source.snapshots,
    source.ignored_inputs,
    source.tests_history,
    suites.probes,
    suites.live_view,
    suites.many_events,
    suites.long_suite,
    suites.shards,
    suites.many_shards,
    remote.warm_run,
    evidence.discovery,
    evidence.reading,
    evidence.reading_odd_reports,
    release.last_release,
)


def main() -> None:
    with TemporaryDirectory(prefix="guardrun-bench-") as folder, ExitStack() as stack:
        tools = []
        for kind in (Guardrun, *(() if "alone" in sys.argv else PEERS)):
            try:
                tools.append(stack.enter_context(kind(Path(folder))))
            except Missing as why:
                print(f"Skipped {kind.name}: {why}.", file=sys.stderr)
        print("| Measure | Target |", " | ".join(tool.name for tool in tools), "|")
        print("|---" * (2 + len(tools)) + "|")
        for measure in MEASURES:
            if set(sys.argv[1:]) <= {"alone"} or any(word in measure.__name__ for word in sys.argv[1:]):
                for title, target, cells in measure(tools):
                    padded = [*cells, *[""] * (len(tools) - len(cells))]
                    print(f"| {title} | {target} |", " | ".join(padded), "|", flush=True)


main()
