PYTHON ?= python3
VENV ?= .venv
export PATH := $(abspath $(VENV))/bin:$(PATH)
PIP = $(VENV)/bin/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test test-long test-crashes test-bare-kernel test-tools test-versions test-agents test-remote test-systemd lint docs chaos bench

demo: $(VENV)/has-guardrun
	@examples/demo.bash

# More workers than cores, since most tests wait for something. The tests are dealt out in order, so the
# quick ones of tests/unit come last, and no core is left idle beside a slow one.
test: $(VENV)/has-test-tools
	$(VENV)/bin/pytest --disable-plugin-autoload -p xdist --numprocesses 6 --dist loadgroup $(ARGS)

test-long: $(VENV)/has-test-tools
	$(VENV)/bin/pytest --numprocesses 4 --dist worksteal tests/long $(ARGS)

test-crashes: $(VENV)/has-test-tools
	$(VENV)/bin/pytest --numprocesses 4 --dist worksteal tests/crashes $(ARGS)

# The process core as on gVisor or under an old seccomp profile: no pidfd, and no children file.
CORE_TESTS = $(patsubst %,tests/system/test_%.py,reaping wrapper deadlines memory terminal)
test-bare-kernel: $(VENV)/has-test-tools
	$(VENV)/bin/pytest --numprocesses 4 --dist worksteal --bare-kernel tests/unit/test_process_core.py $(CORE_TESTS) $(ARGS)

# Real build tools, other JDKs and another Python, which are installed under build/tools.
test-tools: $(VENV)/has-tools $(addprefix build/tools/,gradle go nextest jdk8 jdk25 python3.14 $(if $(shell command -v cargo),,rust))
	$(VENV)/bin/pytest --numprocesses 2 --dist worksteal tests/tools $(ARGS)

# The probes again, in the oldest or the newest version of each tool, whichever the usual one is not.
test-versions: $(VENV)/has-tools $(addprefix build/tools/,go $(addsuffix -other,gradle go node python))
	OTHER_VERSIONS=1 $(VENV)/bin/pytest --numprocesses 2 --dist worksteal tests/tools/test_invisible.py -k 'not maven and not cargo' $(ARGS)

test-agents: $(VENV)/has-tools
	$(VENV)/bin/pytest tests/agents $(ARGS)

test-remote: $(VENV)/has-tools
	$(VENV)/bin/pytest --numprocesses 2 --dist worksteal tests/remote $(ARGS)

test-systemd: $(VENV)/has-guardrun
	$(VENV)/bin/python tests/guest/boot.py $(ARGS)

lint: $(VENV)/has-tools
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy --strict guardrun
	$(VENV)/bin/lint-imports

# The reference of commands and settings. A test fails while it is out of date.
docs: $(VENV)/has-guardrun
	$(VENV)/bin/python docs/generate.py

chaos: $(VENV)/has-guardrun
	cd tests && $(abspath $(VENV))/bin/python -m chaos $(ARGS)

bench: $(VENV)/has-guardrun
	$(VENV)/bin/python -m benchmarks $(ARGS)

# Each target installs only what it needs.
$(VENV)/has-test-tools: EXTRA = [test]
$(VENV)/has-tools: EXTRA = [dev]
$(addprefix $(VENV)/has-,guardrun test-tools tools): pyproject.toml hatch_build.py guardrun/native/clamp.c $(wildcard guardrun/tools/probes/jvm/*)
	test -x $(VENV)/bin/python || $(PYTHON) -m venv $(VENV)
	$(PIP) --editable '.$(EXTRA)'
	@touch $@

build/tools/gradle: PACKAGES = gradle=9
build/tools/go: PACKAGES = go-nocgo
build/tools/rust: PACKAGES = rust
build/tools/nextest: PACKAGES = cargo-nextest
build/tools/jdk8: PACKAGES = openjdk=8
build/tools/jdk25: PACKAGES = openjdk=25
build/tools/python3.14: PACKAGES = python=3.14 pip
build/tools/gradle-other: PACKAGES = 'gradle<8.5'
build/tools/go-other: PACKAGES = go-nocgo=1.21
build/tools/node-other: PACKAGES = nodejs=24
build/tools/python-other: PACKAGES = python=3.8 pip pytest=7 pytest-cov pytest-rerunfailures pytest-xdist django
build/tools/%:
	micromamba create --quiet --yes --prefix $(abspath $@) --channel conda-forge $(PACKAGES) >/dev/null
