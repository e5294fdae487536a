"""List your lane's own caches and workspaces with their sizes, or delete the idle ones with --apply."""

import argparse

from guardrun.api.clean import LaneFiles, clean
from guardrun.checkout.caches import Cache, what_was_spared
from guardrun.cli import flags
from guardrun.cli.console import emit, emit_json
from guardrun.cli.context import open_context
from guardrun.config.units import size
from guardrun.model import Exit
from guardrun.views.text import table
from guardrun.words import plain

EXAMPLE = "guardrun clean --caches '~/.aibuildcaches/{cwd_slug}' --apply\nguardrun clean --all-lanes"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--apply", action="store_true", help="delete them; exit 1 if one had to stay")
    parser.add_argument(
        "--all-lanes", action="store_true", help="list every lane's, by size; another's is never deleted"
    )
    flags.add_json(parser)
    flags.add_settings(parser, ("lane", "state_dir", "caches", "disk_floor", "disk_need"))


def main(arguments: argparse.Namespace) -> int:
    cleaning = clean(open_context(arguments), apply=arguments.apply, all_lanes=arguments.all_lanes)
    own, others, disks = cleaning
    if arguments.json:
        emit_json({**own._asdict(), "applied": arguments.apply, "disks": disks, "other_lanes": others})
    else:
        emit(*(_every_lane([own, *others]) if arguments.all_lanes else _one_lane(own)))
        for mount, free, after, floor in disks:
            then = f", and would have {size(after)}" if after != free else ""
            outcome = "above" if after >= floor else f"{size(floor - after)} short of"
            emit(plain(f"{mount} has {size(free)} free{then}: {outcome} the {size(floor)} floor."))
        if own.idle:
            emit(f"Nothing was deleted. Add --apply to delete the idle ones of lane {own.lane}.")
        if any(lane.all for lane in others):
            emit("Another lane's are for its owner to delete.")
    return Exit.FAILED if arguments.apply and any(one.kept_because for one in own.all) else Exit.OK


def _one_lane(own: LaneFiles) -> list[str]:
    if not own.all:
        return [f"Lane {own.lane} has no caches or workspaces. Name caches with the caches setting."]
    return table((size(one.size), str(one.path), _fate(one)) for one in own.all)


def _every_lane(lanes: list[LaneFiles]) -> list[str]:
    found = [(one, holdings.lane) for holdings in lanes for one in holdings.all if one.exists]
    if not found:
        return ["No lane has caches or workspaces."]
    found.sort(key=lambda pair: -pair[0].size)
    return table((size(one.size), lane, str(one.path), _fate(one)) for one, lane in found)


def _fate(cache: Cache) -> str:
    if cache.kept_because:
        return f"stays: {cache.kept_because}"
    fate = "deleted" if cache.removed else "idle" if cache.exists else "not there"
    return f"{fate}; {what_was_spared(cache)}" if cache.spared else fate
