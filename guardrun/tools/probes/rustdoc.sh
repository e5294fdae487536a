#!/bin/sh
rustdoc=${CARGO%/*}/rustdoc
[ -x "$rustdoc" ] || rustdoc=rustdoc
case " $* " in *" --test "*) exec @PROBE@ doctests "$rustdoc" "$@" ;; esac
exec "$rustdoc" "$@"
