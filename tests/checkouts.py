"""A git checkout in a box, of which the library takes snapshots with a real git."""

import os
import time
from functools import partial

import pytest

from guardrun.checkout.snapshots import Snapshots
from guardrun.checkout.workspaces import SnapshotCheckout
from guardrun.config.options import Options
from guardrun.config.settings import Settings
from guardrun.errors import Refusal
from guardrun.experiments import EXPERIMENT_OPTIONS, asked_for, design_of, experiment_of, with_sources
from guardrun.experiments.steps import Asked
from guardrun.host.deadline import Deadline
from guardrun.store.request import Request
from guardrun.store.state import Store
from guardrun.store.workspaces import take_workspace

GITCONFIG = """[user]
name = t
email = t@example.org
[init]
defaultBranch = main
[protocol "file"]
allow = always
"""
SUBMODULE = """git init -q ../library; (cd ../library; echo 1 >code; git add -A; git commit -qm one)
    git submodule -q add ../library vendor/library; git commit -qm submodule; """


class Shop:
    """A checkout with one commit on main."""

    def __init__(self, box):
        self.box, self.store = box, Store(box.state)
        (box.home / ".gitconfig").write_text(GITCONFIG)
        self.sh("""git init -q; mkdir src tests; echo old >src/price; echo true >tests/opens
            echo build/ >.gitignore; git add -A; git commit -qm first""")

    def sh(self, script, cwd=None):
        done = self.box.spawn("bash", "-ec", script, cwd=cwd).finish()
        assert done.code == 0, done
        return done.out.strip()

    def request(self, command=("true",), **given):
        settings = {name: given.pop(name) for name in given.keys() & Settings._fields}
        given = {"cwd": self.box.work, "checkout": self.box.work, "queued_at": time.time()} | given
        return Request(command, settings=Settings(state_dir=self.box.state, **settings), **given)

    def take(self, **given):
        options = {name: given.pop(name) for name in given.keys() & EXPERIMENT_OPTIONS}
        request = self.request(**given)
        patches = options.get("prove", ())
        design = design_of(asked_for(Asked(Options.of(**options), patches)))
        with Snapshots(self.store, self.box.env) as snapshots:
            snapshot, design = snapshots.take(request, partial(with_sources, design))
        self.experiment = experiment_of(design)
        self.notes = list(snapshot.notes)
        return request._replace(snapshot=snapshot)

    def check_out(self, request, source=None):
        self.workspace = take_workspace(self.store, request, "000000000")
        self.checkout = SnapshotCheckout(
            self.workspace, request, self.box.env, Deadline(40, waiting_for="git")
        )
        self.checkout.check_out(source or request.snapshot.tested)
        return self.workspace.path

    def copy(self, **given):
        return self.check_out(self.take(**given))

    def refusal(self, **given):
        with pytest.raises(Refusal) as caught:
            self.take(**given)
        return str(caught.value)


def files(folder):
    """Each file's content and whether it is executable, and each link's target."""
    return {
        str(path.relative_to(folder)): os.readlink(path)
        if path.is_symlink()
        else (path.read_bytes(), os.access(path, os.X_OK))
        for path in folder.rglob("*")
        if ".git" not in path.parts and (path.is_symlink() or path.is_file())
    }
