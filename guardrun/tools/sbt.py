"""sbt. guardrun only keeps it from using a server outside the run."""

from pathlib import Path

from guardrun.tools.tool import Tool


class Sbt(Tool):
    title = "sbt"
    build_folders = ("target",)

    def is_build_folder(self, folder: Path) -> bool:
        return folder.name == "target" and any((one / "build.sbt").is_file() for one in folder.parents[:3])

    def against_daemons(self, scratch: Path) -> dict[str, str]:
        # sbt 2 ignores this. Its --server cannot go in SBT_OPTS, which some launchers pass to java as it is.
        return {"SBT_NATIVE_CLIENT": "false"}


TOOL = Sbt()
