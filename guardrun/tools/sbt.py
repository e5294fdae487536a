"""sbt. guardrun only keeps it from using a server outside the run."""

from pathlib import Path

from guardrun.tools.tool import Tool


class Sbt(Tool):
    title = "sbt"

    def against_daemons(self, scratch: Path) -> dict[str, str]:
        # sbt 2 ignores this. Its --server cannot go in SBT_OPTS, which some launchers pass to java as it is.
        return {"SBT_NATIVE_CLIENT": "false"}


TOOL = Sbt()
