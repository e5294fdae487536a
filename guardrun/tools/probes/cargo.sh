#!/bin/sh
# cargo starts what it has built through this, for `cargo run` too.
case $1 in */deps/*) exec @PROBE@ libtest "$@" ;; esac
exec "$@"
