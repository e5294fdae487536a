#!/bin/sh
# cargo starts what it has built through this, for `cargo run` too.
case $1 in
*/deps/*) exec @PROBE@ libtest "$@" ;;
# rustdoc sets this only where there is no runner. Without it, merged doctests would share one process.
*/rust_out) export RUSTDOC_DOCTEST_BIN_PATH="$1" ;;
esac
exec "$@"
