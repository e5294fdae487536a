"""What of a request travels: the job's settings do, and the far machine keeps its lock, floors and state."""

import hashlib
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from guardrun.config.home import home_of
from guardrun.config.settings import Settings
from guardrun.executor.remote.messages import Order
from guardrun.store.request import Request, moved_cache
from guardrun.words import listed

# fmt: off
TRAVELLING = (
    "light", "slots", "priority", "disk_need", "cpus",
    "queue_timeout", "timeout", "round_timeout", "stall", "stall_ignore", "silence", "stop_signal", "grace",
    "jvm_heap", "jvm_max_heap", "jvm_mode", "jvm_cpus", "jvm_serial_gc", "isolate_daemons",
    "test_timeout", "fail_fast", "probes", "select", "test_paths", "caches", "private_tmp", "preflight",
    "report", "artifact", "expect_tests", "repeated_rows", "fail_on_flaky", "exact_head", "log_limit",
    "may_change",
)
# fmt: on
TRAVELLING_IF_SET = ("memory", "memory_reserve")  # their defaults go by the size of the machine
# The near side gives up waiting first. The far side's own limit is for when the near side has gone.
QUEUE_SLACK_SECONDS = 10


def order_for(asked: Request, environment: Mapping[str, str], files: Mapping[str, bytes]) -> Order:
    assert asked.snapshot
    names = (*TRAVELLING, *(name for name in TRAVELLING_IF_SET if name in asked.origins))
    settings = Settings(**{name: getattr(asked.settings, name) for name in names})._replace(
        queue_timeout=max(0, asked.expires_at - time.time()) + QUEUE_SLACK_SECONDS,
        caches=tuple(cache for cache in asked.settings.caches if _is_the_checkouts(cache, asked)),
    )
    request = Request(
        command=asked.command,
        cwd=asked.cwd,
        checkout=asked.checkout,
        settings=settings,
        queued_at=asked.queued_at,
        umask=asked.umask,
        name=asked.name,
        fresh=asked.fresh,
        spinners=asked.spinners,
        ref=asked.ref,
        experiment=asked.experiment,
        selection=asked.selection,
        earlier=asked.earlier,
        snapshot=asked.snapshot._replace(repository=far_name(asked.snapshot.repository), notes=()),
        origins={name: origin for name, origin in asked.origins.items() if name in names},
    )
    variables = {name: environment[name] for name in asked.settings.remote_env if name in environment}
    home = home_of(environment)
    return Order(
        request,
        names,
        variables,
        Path(os.path.realpath(home)) if home else None,
        asked.settings.remote_command,
        asked.settings.slurm_args,
        {name: content.decode() for name, content in files.items()},
    )


def far_name(repository: str) -> str:
    """Two machines can have different repositories at the same path."""
    return hashlib.sha256(os.fsencode(f"{os.uname().nodename}\0{repository}")).hexdigest()[:12]


def left_behind(asked: Request) -> Iterator[str]:
    """Notes on what the user has set, and may expect to travel."""
    if links := asked.settings.snapshot_link:
        yield f"snapshot_link does not travel, so the far job was not given {listed(links, 3)}."
    shared = [str(cache) for cache in asked.settings.caches if not _is_the_checkouts(cache, asked)]
    if asked.fresh and shared:
        yield f"--fresh clears only the checkout's own caches there, and not {listed(shared, 3)}."


def _is_the_checkouts(cache: Path, asked: Request) -> bool:
    """Whether a workspace has a cache of its own in this one's place. Any other is the far machine's."""
    return moved_cache(cache, asked.checkout, Path("/workspace")) != cache
