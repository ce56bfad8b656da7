#!/bin/sh
# Usage: tools/progress.sh TITLE COMMAND...
# Runs a command that is slow and silent, and says every 20 seconds that it is still at work.
echo "==> $1"
shift
(
	seconds=0
	while sleep 1 && kill -0 $$ 2>/dev/null; do
		seconds=$((seconds + 1))
		[ $((seconds % 20)) -ne 0 ] || echo "    $seconds s"
	done
) &
trap 'kill $! 2>/dev/null' EXIT
"$@"
