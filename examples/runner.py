"""A whole test runner that guardrun hears and steers. Each file tests/NAME.sh is a test."""

import json
import os
import subprocess
import sys
from pathlib import Path

# Taken out, so that a suite which a test starts is not heard.
events, select = os.environ.pop("GUARDRUN_EVENTS", os.devnull), os.environ.pop("GUARDRUN_SELECT", None)
wanted = json.loads(Path(select).read_text()) if select else {"only": None, "skip": []}


def tell(event, test, **more):
    with open(events, "a") as file:
        file.write(json.dumps({"event": event, "test": test, **more}) + "\n")


tests, has_failed = sorted(path.stem for path in Path("tests").glob("*.sh")), False
for test in tests:
    tell("planned", test)
for test in tests:
    if test in wanted["skip"] or (wanted["only"] is not None and test not in wanted["only"]):
        continue
    tell("started", test)
    done = subprocess.run(["bash", f"tests/{test}.sh"], stdout=subprocess.PIPE, text=True, check=False)
    tell("ended", test, status="failed" if done.returncode else "passed", message=done.stdout)
    has_failed |= done.returncode != 0
sys.exit(has_failed)
