"""A runner of 100,000 empty tests in 1,000 files. With POLLUTE set, one test breaks a later one."""

import json
import os
import sys
from pathlib import Path

select = os.environ.get("GUARDRUN_SELECT")
wanted = json.loads(Path(select).read_text()) if select else {"only": None, "skip": []}
tests = [f"f{file}.t{number}" for file in range(1000) for number in range(100)]
due = set(tests if wanted["only"] is None else wanted["only"]).difference(wanted["skip"])
failing = "f900.t0" if "POLLUTE" in os.environ and {"f123.t45", "f900.t0"} <= due else None

with open(os.environ["GUARDRUN_EVENTS"], "a") as events:
    events.writelines(
        f'{{"event": "planned", "test": "{test}", "group": "{test.split(".")[0]}"}}\n' for test in tests
    )
    for test in filter(due.__contains__, tests):
        status = "failed" if test == failing else "passed"
        events.write(f'{{"event": "ended", "test": "{test}", "status": "{status}", "seconds": 0.01}}\n')
sys.exit(failing is not None)
