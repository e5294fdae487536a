"""A secret stays in, and decides nothing."""

import gzip
import json
import random
import time

import pytest
from box import GUARDRUN, wait_for
from suites import HEARD, HOLD, commit_heard

TOKEN = "tok_7f3a9c1e5b0d2846ae91c3"
# What guardrun itself writes, as a kind, a key, a time, a number or a part of an id.
ORDINARY = [
    *("completed", "finished", "failed", "passed", "seconds", "source", "events", "normal", "checkout"),
    *("steady", "broken", "too short", "000000", "+00:00", "guardrun"),
    *(time.strftime(form, time.gmtime()) for form in ("%F", "%y%m%d", "%y%m%d-%H", "%Y-%m")),
]


def all_that_leaves(box, run="last"):
    views = ("show", run), ("show", run, "--json"), ("list", "--json"), ("tests", "--json"), ("report",)
    box.guardrun("export", run, "--output", archive := box.root / "export.tar.gz")
    exported = gzip.decompress(archive.read_bytes()).decode(errors="replace")
    return "".join(box.guardrun(*words).out for words in views) + exported


@pytest.mark.parametrize("seed", range(3))
def test_secrets_that_are_ordinary_words_change_no_verdict_count_or_history(box, seed):
    head = commit_heard(box, steady="true", broken="echo too short; false", shaky="[ $GUARDRUN_ROUND != 2 ]")
    values = random.Random(seed).sample([*ORDINARY, head[:8], head[8:20], str(box.work)], 12)

    def findings(state, secrets):
        box.env |= secrets | {"GUARDRUN_STATE_DIR": str(box.root / state)}
        records = [box.run(HEARD, "--repeat", "3"), box.run(HEARD, "--snapshot"), box.rerun("--failed")]
        history = [
            sorted((name, value) for name, value in row.items() if type(value) is int)
            for row in box.json("tests")
        ]
        return [(one["verdict"], one["exit_code"], one["tests"], one["doubts"]) for one in records], sorted(
            history
        )

    plain = findings("plain", {})

    assert len(plain[1]) >= 2
    assert findings("masked", {f"KEY_{number}": value for number, value in enumerate(values)}) == plain


def test_a_token_of_the_env_file_is_masked_in_messages_and_in_the_names_of_kept_files(box):
    script = '. ./.env; echo "${API_TOKEN:3:14}"; echo x >"build/$API_TOKEN.txt"; false'
    commit_heard(box, {".env": f"API_TOKEN={TOKEN}\n", "build/x": ""}, a=script)
    box.run(HEARD, "--artifact", "build/*.txt")

    assert "[masked:API_TOKEN].txt" in (shown := all_that_leaves(box))
    assert TOKEN[3:15] not in shown


def test_the_rest_of_a_suite_has_the_first_parts_secrets(box):
    commit_heard(box, a="echo $API_TOKEN; false", b=f"[ -e $BOX/work/holding ] || {{ {HOLD}; }}")
    run = box.start(HEARD, env={"API_TOKEN": TOKEN})
    box.holding()
    box.guardrun("cancel", "last")
    run.finish()

    assert box.rerun("--unfinished")["failures"][0]["message"].strip() == "[masked:API_TOKEN]"
    assert TOKEN not in box.last.err + all_that_leaves(box)


@pytest.mark.parametrize("holder", [("flock", "../heavy.lock"), (*GUARDRUN, "run", "--lane", "theirs", "--")])
def test_whoever_holds_the_lock_keeps_its_arguments(box, holder):
    box.spawn(*holder, "bash", "-c", "#" + TOKEN + "\n" + HOLD, env={"THEIR_TOKEN": TOKEN})
    wait_for((box / "holding").exists)
    record = box.run("true", "--queue-timeout", "1s")

    assert record["outcome"] == "not_started"
    assert TOKEN[:12] not in json.dumps(record) + box.last.err + box.guardrun("status").out
