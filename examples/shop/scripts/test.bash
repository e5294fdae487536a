#!/usr/bin/env bash
# Usage: scripts/test.bash [--log FILE] [TEST...]
set -euo pipefail
cd "$(dirname "$0")/.."

log=build/test-results.xml
if [[ ${1:-} == --log ]]; then
    log=$2
    shift 2
fi

fixtures=$(mktemp -d)
trap 'rm -rf "$fixtures"' EXIT

JAVA_OPTS="-Dshop.fixtures=$fixtures"
javac -d build/classes src/*.java tests/*.java
java "$JAVA_OPTS" -cp build/classes Launcher "$log" "$@"
