#!/bin/sh
# Hands this call to the sandbox, under the name that it was made by, and relays the answer.
n=0
until [ ! -e "/.calls/$$.$n" ] && mkfifo "/.calls/$$.$n" 2>/dev/null; do
	n=$((n + 1))
	[ "$n" -lt 1000 ] || exit 126
done
call=/.calls/$$.$n
printf '%s\0' "$PWD" "${SANDBOX_UNIT:-}" "${K3S_TOKEN:-}" "${0##*/}" "$@" >"$call.args"
case " $* " in *" -f - "*) cat >"$call.input" ;; esac
# Holding the write end too keeps the open from blocking, until the sandbox has opened its own.
# shellcheck disable=SC2094
exec 3<>"$call" 4<"$call"
echo "$$.$n" >/.calls/requests
read -r status has_output complaint <&4
exec 3>&-
[ -z "$complaint" ] || printf '%s\n' "$complaint" >&2
[ "$has_output" = false ] || cat <&4 || exit 23
exit "$status"
