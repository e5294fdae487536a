#!/bin/sh
# Go starts what it has built through this, for `go run` too. Another platform has a starter of its own.
if starter=$(command -v "go_${GOOS}_${GOARCH}_exec"); then exec "$starter" "$@"; fi
case $1 in *.test) exec @PROBE@ go "$@" ;; esac
exec "$@"
