"""The job's environment: the caller's, plus the JVM caps and the run's own names."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from guardrun.config.settings import Settings
from guardrun.errors import explain
from guardrun.guards.jvm import AGENT_OPTION, injected_options, property_option
from guardrun.host.deadline import Deadline, Overdue
from guardrun.host.folders import remove_tree
from guardrun.host.jvm_agent import provide_agent
from guardrun.store.claimed import ClaimedRun
from guardrun.store.run import Run
from guardrun.tools import all_tools
from guardrun.words import regex

CLEAN_UP_SECONDS = 120
_UNDO = "GUARDRUN_INJECTED"
# These hold lists of options, in which a later one wins. Any other variable is replaced whole.
_BEFORE_THE_CALLERS = ("JAVA_TOOL_OPTIONS",)
_AFTER_THE_CALLERS = ("_JAVA_OPTIONS", *(name for tool in all_tools() for name in tool.option_variables))
_SEARCH_PATHS = tuple(name for tool in all_tools() for name in tool.path_variables)
_TEMP_OPTION = regex(r'"-Djava\.io\.tmpdir=[^"]*"|-Djava\.io\.tmpdir=\S*')


def injections(settings: Settings, run: Run, private_tmp: Path | None) -> dict[str, str]:
    """What this run adds to each variable. In clamp mode, it also puts the agent in place."""
    injected = injected_options(settings, provide_agent(settings, run.scratch_folder))
    if settings.isolate_daemons and settings.jvm_mode != "observe":
        for tool in all_tools():
            injected |= tool.against_daemons(run.scratch_folder)
    if private_tmp:
        option = property_option("java.io.tmpdir", private_tmp)
        injected["JAVA_TOOL_OPTIONS"] = f"{injected.get('JAVA_TOOL_OPTIONS', '')} {option}".strip()
        injected["TMPDIR"] = str(private_tmp)
    return injected


def together(additions: Iterable[Mapping[str, str]]) -> dict[str, str]:
    joined: dict[str, str] = {}
    for name, text in (item for one in additions for item in one.items()):
        joined[name] = f"{joined[name]} {text}" if name in joined else text
    return joined


def job_environment(callers: Mapping[str, str], run_id: str, injected: Mapping[str, str]) -> dict[str, str]:
    """The caller's variables with the injections, and with what an inner run needs to undo them."""
    environment = dict(callers)
    undo = {}
    for name, text in injected.items():
        before = callers.get(name)
        undo[name] = [text, before]
        if before and name in _BEFORE_THE_CALLERS:
            environment[name] = f"{text} {before}"
        elif before and name in _AFTER_THE_CALLERS:
            environment[name] = f"{before} {text}"
        elif before and name in _SEARCH_PATHS:
            environment[name] = f"{before}:{text}"
        else:
            environment[name] = text
    return environment | {"GUARDRUN_RUN_ID": run_id, _UNDO: json.dumps(undo)}


def without_injections(environment: Mapping[str, str], *, nested: bool) -> dict[str, str]:
    """Take back what an enclosing run added, or its heap would override this run's.

    A nested run keeps its parent's temp directory and round; a submitted one outlives both.
    """
    clean = dict(environment)
    with suppress(ValueError, TypeError, AttributeError):  # the job may have put anything there
        for name, (text, before) in json.loads(clean.pop(_UNDO, "{}")).items():
            if text not in clean.get(name, "") or (nested and name == "TMPDIR"):
                continue
            if name in _BEFORE_THE_CALLERS + _AFTER_THE_CALLERS:
                kept = _TEMP_OPTION.findall(text) if nested else []
                _assign(clean, name, " ".join([*kept, clean[name].replace(text, "").strip()]).strip())
            elif name in _SEARCH_PATHS:
                _assign(
                    clean,
                    name,
                    ":".join(entry for entry in clean[name].split(":") if entry not in text.split(":")),
                )
            else:
                _assign(clean, name, before)
    # Also where the job has dropped or edited the rest: once its run has ended, the agent's file is gone.
    if AGENT_OPTION.search(options := clean.get("JAVA_TOOL_OPTIONS", "")):
        _assign(clean, "JAVA_TOOL_OPTIONS", AGENT_OPTION.sub("", options).strip())
    if not nested:
        clean.pop("GUARDRUN_ROUND", None)
    return clean


def _assign(environment: dict[str, str], name: str, value: str | None) -> None:
    if value:
        environment[name] = value
    else:
        del environment[name]


def remove_private_tmp(claimed: ClaimedRun) -> None:
    if folder := claimed.journal.private_tmp:
        try:
            Deadline(CLEAN_UP_SECONDS, waiting_for="its removal").call_on_files(partial(remove_tree, folder))
        except (OSError, Overdue) as error:
            claimed.note(f"The temporary directory {folder} is still there: {explain(error)}.")
