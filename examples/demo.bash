#!/usr/bin/env bash
# Guards the example suite, shows it live, finishes it after a stop, goes on past a hang, finds the cause of
# two failures, and reaps a leak. It works on a copy, with a lock and a state directory of its own, so that it
# neither waits for your runs nor shows up among them.
set -uo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -r "$(dirname "$0")/shop" "$scratch"
cd "$scratch/shop" || exit
export GUARDRUN_STATE_DIR=$scratch/state GUARDRUN_LOCK_FILE=$scratch/heavy.lock

heading() { printf '\n== %s\n' "$*"; }

# Shows a guardrun command, runs it, and ends the demo unless it exits with the expected code.
expect() {
    local expected=$1 word
    shift
    printf '$ guardrun'
    for word; do
        if [[ $word == *' '* ]]; then printf " '%s'" "$word"; else printf ' %s' "$word"; fi
    done
    echo
    guardrun "$@"
    local status=$?
    if ((status != expected)); then
        echo "The demo expected exit $expected, and got $status." >&2
        exit 1
    fi
}

commit() { git add . && git commit --quiet --message "$1"; }

# Leaves the copy on a branch with two failing tests, of which main has one.
make_two_mistakes() {
    sed -i 's/SHIPPING = 490/SHIPPING = 940/' src/Cart.java && commit 'Raise the price of shipping'
    git checkout --quiet -b mine
    git apply off-by-one.patch && commit 'Tidy a comparison'
    echo 'A shop.' >README && commit 'Add a README'
}

# Starts the suite in the background, and returns once two of its tests have passed.
start_a_slow_suite() {
    echo '$ SLOW=2 guardrun run --name slow -- scripts/test.bash &'
    SLOW=2 guardrun run --name slow -- scripts/test.bash &>/dev/null &
    until guardrun status | grep --quiet '2 passed'; do
        kill -0 $! || exit
        sleep 0.2
    done
}

export GIT_CONFIG_GLOBAL=/dev/null
export GIT_{AUTHOR,COMMITTER}_NAME=demo GIT_{AUTHOR,COMMITTER}_EMAIL=demo@localhost
git init --quiet && git checkout --quiet -b main && commit 'Open the shop' || exit

if ! guardrun check --disk-need 1GiB >/dev/null; then
    echo "This machine has little room, so the demo lowers the disk floor from 10 GiB to 16 MiB."
    export GUARDRUN_DISK_FLOOR=16MiB GUARDRUN_DISK_MARGIN=0
fi

if command -v javac >/dev/null; then
    heading "A JVM suite under guard"
    expect 0 run -- scripts/test.bash
    heading "The tests as they happen"
    start_a_slow_suite
    expect 0 status
    heading "A stop loses nothing: the rest runs later, and the verdict is that of the whole"
    expect 0 cancel slow
    expect 0 rerun slow --unfinished
    heading "A test that hangs is named, and the suite goes on"
    expect 124 run --test-timeout 3s --keep-going -- scripts/test.bash cartsCanBeMerged shippingIsFreeFromFifty
    heading "Two tests fail on this branch. Why?"
    make_two_mistakes
    expect 1 run --brief --triage --repeat 2 --against main -- scripts/test.bash
else
    heading "There is no JDK here, so the JVM suite is left out"
    heading "A job that hangs is stopped, and that is no failed test"
    expect 124 run --stall 2s -- sleep 45
    expect 0 show last
fi

heading "A process that a job leaves behind is reaped"
rm guardrun.toml
expect 0 run --memory-reserve 0 -- sh -c 'setsid sleep 45 &'
expect 0 audit
