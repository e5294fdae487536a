"""Where a command was typed, and the settings and the store that follow from that."""

import argparse
from functools import cache
from pathlib import Path

from guardrun.cli.console import say
from guardrun.cli.flags import SETTING
from guardrun.config import layers
from guardrun.config.resolve import Inheritance, Place, Resolved, resolve
from guardrun.config.validation import validated
from guardrun.errors import Refusal
from guardrun.host.cgroup import headroom_here
from guardrun.store.queue import Queue
from guardrun.store.run import Run
from guardrun.store.state import Store


@cache
def memory_total(cgroup_path: Path | None) -> int:
    return headroom_here(cgroup_path).total


class Context:
    def __init__(self, arguments: argparse.Namespace, *, submitted: bool = False) -> None:
        try:
            cwd = Path.cwd()
        except FileNotFoundError:
            raise Refusal("The working directory has been deleted. Change to another.") from None
        for warning in layers.unknown_variables():
            say(warning)
        given = {
            name.removeprefix(SETTING): value
            for name, value in vars(arguments).items()
            if name.startswith(SETTING)
        }
        self.lane_filter: str | None = given.get("lane")
        self.config_file: Path | None = getattr(arguments, "config", None)
        self.given_layers = [layers.from_environment(), layers.Layer(layers.Rank.FLAG, given)]
        self.place = Place(cwd, layers.find_checkout(cwd))
        files = layers.from_files(self.place.checkout, self.config_file)
        self._layers = validated([*files, *self.given_layers])
        self.settings, self.origins = resolve(self._layers, self.place, memory_total, submitted=submitted)
        self.store = Store(self.settings.state_dir)
        self.queue = Queue(self.store)

    def inheriting(self, parent: Inheritance) -> Resolved:
        return resolve(self._layers, self.place, memory_total, parent=parent)

    def find(self, reference: str) -> Run:
        return self.store.find(reference, self.settings.lane)
