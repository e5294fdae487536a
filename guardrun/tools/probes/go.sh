#!/bin/sh
# Go starts each of its tools through this. A test program that it links is set aside, and a script that starts
# the probe takes its place. Unlike -exec, that leaves Go's cache of results on.
case $1 in */link) ;; *) exec "$@" ;; esac
for word; do
    [ "$before" = -o ] && program=$word
    case $word in -buildid=*) id=$word ;; esac
    before=$word
done
case $program in *.test) ;; *) exec "$@" ;; esac
case $1 in *"/${GOOS}_$GOARCH/link") ;; *) exec "$@" ;; esac
# With these, Go gives the program out, or has something else start it.
words=$(tr '\0' '\n' </proc/$PPID/cmdline; printf '%s\n' $GOFLAGS)
echo "$words" | grep -qE '^--?(c|o|exec|fuzz|(test\.)?(cpu|mem|block|mutex)profile)(=|$)' && exec "$@"

"$@" && mv "$program" "$program.real" || exit
# Go keys its cache by this script too, and passes over the id itself as it does so.
printf '#!%s go\n# %s\n' "${0%/*}/start" "$(echo "$id" | od -An -tx1 | tr -d ' \n')" >"$program"
chmod +x "$program"
