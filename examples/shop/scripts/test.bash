#!/usr/bin/env bash
# Usage: scripts/test.bash [--log FILE] [TEST...]
# With SLOW=N, each test takes N seconds longer.
set -euo pipefail
cd "$(dirname "$0")/.."

log=build/test-results.xml
if [[ ${1:-} == --log ]]; then
    log=$2
    shift 2
fi

fixtures=$(mktemp -d)
trap 'rm -rf "$fixtures"' EXIT

# Compiling takes five times as long as the tests, so it is done only when the sources have changed.
sources=$(sha256sum src/*.java tests/*.java)
if [[ ! -f build/compiled || $(<build/compiled) != "$sources" ]]; then
    rm -f build/compiled
    javac -J-XX:TieredStopAtLevel=1 -d build/classes src/*.java tests/*.java
    echo "$sources" >build/compiled
fi

JAVA_OPTS="-Dshop.fixtures=$fixtures"
java "$JAVA_OPTS" -cp build/classes Launcher "$log" "$@"
