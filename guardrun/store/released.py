"""Reads what earlier releases have stored, as if this one had. Nothing else knows their layout."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

Json = dict[str, Any]


def request(stored: Json) -> Json:
    """Release 0.1 had a flat field for each option."""
    if "experiment" in stored:
        return stored
    snapshot = stored.get("snapshot") or {}
    base, reverted = snapshot.get("base"), snapshot.get("reverted")
    if snapshot:
        snapshot["others"] = [frozen["commit"] for frozen in (base, reverted) if frozen]
    submission = stored if stored.get("submitted") else None  # its fields have kept their names
    return stored | {"experiment": _experiment(stored, base, reverted), "submission": submission}


def _experiment(stored: Json, base: Json | None, reverted: Json | None) -> Json:
    repeat = stored.get("repeat")
    if stored.get("prove"):
        mutant = {
            "name": stored.get("fail_first") or "patch.diff",
            "is_old_code": bool(stored.get("fail_first")),
            "expect_fail": stored.get("expect_fail"),
            "source": reverted,
        }
        return {"kind": "prove", "rounds": 3, "data": {"mutants": [mutant]}}
    if against := stored.get("against"):
        return {
            "kind": "against",
            "rounds": repeat or 1,
            "data": {"against": against, "repeat": repeat, "base": base},
        }
    if repeat:
        return {
            "kind": "repeat",
            "rounds": repeat,
            "data": {"repeat": repeat, "keep_going": stored.get("keep_going", False)},
        }
    return {}


def record(stored: Json) -> Json:
    """Releases before 0.3 kept no doubts, and had some facts only in their sentences."""
    if "doubts" in stored:
        return stored
    for one in stored.get("rounds") or ():
        is_mutant = stored.get("prove") and one.get("number") == 2  # 0.1 told a round's role by its number
        one.setdefault("role", "base" if one.get("on_base") else "mutant" if is_mutant else "own")
        one["doubts"] = None
    for trial in (stored.get("proof") or {}).get("mutants", ()):
        trial["survived"] = not trial["red_rounds"] and not trial["red"] and "still passes" in trial["remark"]
    was_asked = stored.get("exit_code") == 130 or "`guardrun cancel`" in (stored.get("message") or "")
    # The first release had no signature.
    signature = hashlib.sha256(ascii((stored["command"], stored["cwd"])).encode()).hexdigest()[:16]
    return {
        "doubts": None,
        "cancelled_on_purpose": stored.get("reason") == "cancelled" and was_asked,
        "job_signature": signature,
    } | stored


def table(stored: Json, request_file: Path) -> Json:
    """The first release stored only the names, and 0.1 left `fail_on_flaky` to the request."""
    if "details" not in stored:
        blanks = {
            status: {"seconds": [None] * len(names), "origins": [0] * len(names)}
            for status, names in stored.items()
        }
        stored |= {"details": blanks, "origins": [()]}
    if "fail_on_flaky" not in stored:
        stored["fail_on_flaky"] = False
        with suppress(OSError, ValueError, KeyError):
            stored["fail_on_flaky"] = (
                "flaky" in stored and json.loads(request_file.read_bytes())["settings"]["fail_on_flaky"]
            )
    return stored


def round_start(stored: Json | list[Any]) -> Json:
    """The first release stored only the list of files."""
    return {"files": stored} if isinstance(stored, list) else stored


def lacks_its_mutant(experiment: Json) -> bool:
    """Whether it is a --prove of release 0.1, which was to apply its patch only in its turn."""
    return any(not mutant["source"] for mutant in experiment.get("mutants", ()))
