"""Somebody who keeps working in the checkout while its runs wait and go."""

import hashlib
import subprocess

DRAFTS = 3  # untracked files at a time


def tree_id(files):
    """What git would call a folder of these files, worked out without git."""

    def object_id(kind, content):
        return hashlib.sha1(b"%s %d\0%s" % (kind, len(content), content)).digest()

    rows = (b"100644 %s\0%s" % (name.encode(), object_id(b"blob", files[name])) for name in sorted(files))
    return object_id(b"tree", b"".join(rows)).hex()


class Editor:
    """Each edition has a higher number in the tracked file `edition`, and an untracked file of its own."""

    def __init__(self, box, chance):
        self._box, self._chance = box, chance
        self.checkout = box / "shop"
        self.edition = 0
        box.write("shop/.gitignore", "/build/\n")
        box.write("shop/edition", "0\n")
        box.write("shop/price", "10\n")
        box.write("m.patch", "--- a/price\n+++ b/price\n@@ -1 +1 @@\n-10\n+0\n")
        (self.checkout / "build").mkdir()
        self._git("init")
        box.write("shop/.git/info/exclude", "/data/\n")
        box.write("shop/data/rate", "7\n")
        self._git("add", ".")
        self._git("commit", "--message", "first")

    def edit(self):
        self.edition += 1
        self._save("edition")
        self._save(f"draft-{self.edition}")
        (self.checkout / f"draft-{self.edition - DRAFTS}").unlink(missing_ok=True)
        if self._chance.random() < 0.1:
            self._git("commit", "--all", "--message", "more")
        if self._chance.random() < 0.02:
            self._git("checkout", "-b", f"branch-{self.edition}")
        if self._chance.random() < 0.005:
            self._git("gc", "--prune=now")

    def is_as_it_was_left(self):
        drafts = {f"draft-{n}": f"{n}\n" for n in range(max(1, self.edition - DRAFTS + 1), self.edition + 1)}
        found = {path.name: path.read_text() for path in self.checkout.iterdir() if path.is_file()}
        return found == drafts | {".gitignore": "/build/\n", "edition": f"{self.edition}\n", "price": "10\n"}

    def _save(self, name):
        self._box.write("saving", f"{self.edition}\n").replace(self.checkout / name)

    def _git(self, *words):
        # This fails if guardrun ever takes one of git's locks in the checkout.
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@t", "-c", "gc.auto=0", *words]
        subprocess.run(
            command,
            cwd=self.checkout,
            env=self._box.env,
            check=True,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
