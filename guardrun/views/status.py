"""What is running and waiting now, and how much room there is."""

from typing import Any

from guardrun import codec
from guardrun.api.status import Live, Room, Status, Unfinished
from guardrun.config.units import local_time, size
from guardrun.model import Record, Remote, State, timestamp
from guardrun.store.holds import ALL_LANES
from guardrun.views.failures import lines_of_failures
from guardrun.views.progress import expected_to_remain, tests_in_brief
from guardrun.views.text import seconds_run, seconds_waited, span, table, title
from guardrun.words import plain


def activity(record: Record, live: Live) -> str:
    """What the run is doing, to follow its id in a sentence."""
    where = f" on {far_place(record.remote)}" if record.remote else ""
    if live.waiting_for and record.state is State.RUNNING and live.watched and where:
        return f"is running{where}, and waits for {live.waiting_for}"
    if live.waiting_for:
        return f"waits for {live.waiting_for}"
    if record.state is State.RUNNING and where and live.memory is None:
        return ", ".join(
            filter(None, (f"is running{where}", expected_to_remain(record, live.expected_seconds)))
        )
    if record.state is State.QUEUED or live.memory is None or live.seconds_left is None:
        return f"is starting{where}"
    quiet = live.seconds_since_output
    if live.round:
        where += f": {live.round[0].lower()}{live.round[1:]}"
    parts = [
        f"is running{where}" + (f" ({heard})" if (heard := tests_in_brief(live)) else ""),
        expected_to_remain(record, live.expected_seconds),
        f"{live.cpu_share or 0:.0%} CPU",
        size(live.memory),
        "no output yet" if quiet is None else f"output {span(quiet)} ago",
        f"timeout in {span(live.seconds_left)}",
    ]
    return ", ".join(filter(None, parts))


def failures_so_far(live: Live, most: int = 3) -> list[str]:
    return lines_of_failures([(None, failure) for failure in live.failures], are_all=False)[:most]


def lost_verdict(live: Live) -> list[str]:
    if not live.source_changed:
        return []
    return [f"will have no verdict: {', '.join(live.source_changed)} changed. Cancel it, and submit it again"]


def far_place(remote: Remote) -> str:
    details = [remote.host, f"Slurm job {remote.job_id}" if remote.job_id else None]
    known = ", ".join(filter(None, details))
    return f"{remote.target} ({known})" if known else remote.target


def age(record: Record) -> str:
    return span(seconds_run(record) if record.started_at else seconds_waited(record))


def machine_lines(status: Status) -> list[tuple[str, str]]:
    lines = [("Lock", f"held by {status.lock_holder}" if status.lock_holder else "free")]
    lines += room_lines(status.room)
    paused = ", ".join("every lane" if lane == ALL_LANES else lane for lane in status.paused)
    daemon = "running" if status.daemon_running else "not running"
    lines.append(("Daemon", f"{daemon}; paused: {paused}" if paused else daemon))
    for kept in status.kept_daemons:
        use = f"idle until {local_time(kept.until)}" if kept.until else f"in use by run {kept.run}"
        lines.append(
            ("Kept", f"{kept.tool} daemon {kept.daemon and kept.daemon.pid} of {kept.checkout}, {use}")
        )
    return lines + [("Damaged", problem) for problem in status.damaged]


def room_lines(room: Room) -> list[tuple[str, str]]:
    lines = [
        ("Disk", f"{size(sample.free)} free on {sample.mount}; floor {size(watched.floor.space)}")
        for watched, sample in room.disks
    ]
    if memory := room.memory:
        where = f"in {memory.place}" if memory.cgroup else "on the host"
        lines.append(("Memory", f"{size(memory.free)} left {where}; floor {size(room.memory_floor)}"))
    return lines + [("Unknown", problem) for problem in room.problems]


def status_lines(status: Status) -> list[str]:
    lines = table(machine_lines(status))
    lists = ("Running", status.running, 0), ("Queued", status.queued, status.not_listed)
    for heading, entries, more in lists:
        rows = table([(run.id, run.lane, age(run), title(run)) for run, _ in entries], indent="  ")
        if entries:
            lines += ["", f"{heading} ({len(entries) + more:,})"]
        for row, (record, live) in zip(rows, entries, strict=True):
            said = activity(record, live), *failures_so_far(live), *lost_verdict(live)
            lines += [row, *(f"      {plain(line)}" for line in said)]
    if status.not_listed:
        lines.append(f"  … and {status.not_listed:,} more, which `guardrun status --json` has")
    if status.other_account:
        if not status.running and not status.queued:
            lines += ["", "You have nothing running or queued."]
        lines.append(plain(unseen_queue(status.other_account)))
    elif not status.running and not status.queued:
        lines += ["", "Nothing is running or queued."]
    return lines


def unseen_queue(account: str) -> str:
    return f"Account {account} uses the same lock. Its runs and its queue cannot be seen from here."


def entry_json(unfinished: Unfinished) -> dict[str, Any]:
    return {**codec.plain(unfinished.record), "live": unfinished.live}


def room_json(room: Room) -> dict[str, Any]:
    return {
        "disks": [{**sample._asdict(), "floor": watched.floor.space} for watched, sample in room.disks],
        "memory": room.memory and {**room.memory._asdict(), "floor": room.memory_floor},
        "unknown": room.problems,
    }


def status_json(status: Status) -> dict[str, Any]:
    return {
        "as_of": status.as_of,
        "running": [*map(entry_json, status.running)],
        "queued": [*map(entry_json, status.queued)],
        "kept_daemons": [
            {
                "tool": one.tool,
                "pid": one.daemon and one.daemon.pid,
                "checkout": one.checkout,
                "run": one.run,
                "until": timestamp(one.until) if one.until else None,
            }
            for one in status.kept_daemons
        ],
        "lock": {
            "file": status.lock_file,
            "held": status.lock_holder is not None,
            "holder": status.lock_holder,
            "other_account": status.other_account,
        },
        "daemon_running": status.daemon_running,
        "paused": status.paused,
        "damaged": status.damaged,
        **room_json(status.room),
    }
