"""What is running and waiting now, and how much room there is."""

from typing import Any

from guardrun.config.units import size
from guardrun.model import Record, State
from guardrun.store.holds import ALL_LANES
from guardrun.store.overview import Entry, Live, Overview, Room
from guardrun.views.text import plain, seconds_run, seconds_waited, span, table, title


def activity(record: Record, live: Live) -> str:
    if live.waiting_for:
        return f"waits for {live.waiting_for}"
    if record.state is State.QUEUED or live.memory is None:
        return "is starting"
    quiet = live.seconds_since_output
    output = "no output yet" if quiet is None else f"output {span(quiet)} ago"
    return f"{span(live.seconds_left)} left, {live.cpu_share or 0:.0%} CPU, {size(live.memory)}, {output}"


def age(record: Record) -> str:
    return span(seconds_run(record) if record.started_at else seconds_waited(record))


def machine_lines(overview: Overview) -> list[tuple[str, str]]:
    lines = [("Lock", f"held by {overview.lock_holder}" if overview.lock_holder else "free")]
    lines += room_lines(overview.room)
    paused = ", ".join("every lane" if lane == ALL_LANES else lane for lane in overview.paused)
    daemon = "running" if overview.daemon_running else "not running"
    lines.append(("Daemon", f"{daemon}; paused: {paused}" if paused else daemon))
    return lines + [("Damaged", problem) for problem in overview.damaged]


def room_lines(room: Room) -> list[tuple[str, str]]:
    lines = [
        ("Disk", f"{size(sample.free)} free on {sample.mount}; floor {size(watched.floor.space)}")
        for watched, sample in room.disks
    ]
    if memory := room.memory:
        where = f"in {memory.place}" if memory.cgroup else "on the host"
        lines.append(("Memory", f"{size(memory.free)} left {where}; floor {size(room.memory_floor)}"))
    return lines + [("Unknown", problem) for problem in room.problems]


def status_lines(overview: Overview) -> list[str]:
    lines = table(machine_lines(overview))
    for heading, entries in (("Running", overview.running), ("Queued", overview.queued)):
        rows = table([(run.id, run.lane, age(run), title(run)) for run, _ in entries], indent="  ")
        lines += ["", f"{heading} ({len(entries):,})"] if entries else []
        for row, (record, live) in zip(rows, entries, strict=True):
            lines += [row, f"      {plain(activity(record, live))}"]
    return lines if overview.running or overview.queued else [*lines, "", "Nothing is running or queued."]


def entry_json(entry: Entry) -> dict[str, Any]:
    return {**entry[0]._asdict(), "live": entry[1]}


def room_json(room: Room) -> dict[str, Any]:
    return {
        "disks": [{**sample._asdict(), "floor": watched.floor.space} for watched, sample in room.disks],
        "memory": room.memory and {**room.memory._asdict(), "floor": room.memory_floor},
        "unknown": room.problems,
    }


def status_json(overview: Overview) -> dict[str, Any]:
    return {
        "as_of": overview.as_of,
        "running": [*map(entry_json, overview.running)],
        "queued": [*map(entry_json, overview.queued)],
        "lock": {
            "file": overview.lock_file,
            "held": overview.lock_holder is not None,
            "holder": overview.lock_holder,
        },
        "daemon_running": overview.daemon_running,
        "paused": overview.paused,
        "damaged": overview.damaged,
        **room_json(overview.room),
    }
