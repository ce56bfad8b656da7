#!/bin/sh
# Usage: tools/conda.sh PROGRAM:PACKAGE...
# Installs from conda-forge into bin/conda the package of each program that is neither there nor on PATH.
set -eu

prefix=$PWD/bin/conda
missing=
for pair; do
	program=${pair%%:*}
	command -v "$program" >/dev/null || [ -x "$prefix/bin/$program" ] || missing="$missing ${pair#*:}"
done
[ -n "$missing" ] || exit 0

if ! command -v micromamba >/dev/null; then
	echo "These conda-forge packages are needed:$missing" >&2
	echo "Install micromamba (https://mamba.readthedocs.io) and run make again, or put their programs on PATH." >&2
	exit 1
fi
verb=create
[ ! -d "$prefix/conda-meta" ] || verb=install
# shellcheck disable=SC2086 # One word for each package.
exec tools/progress.sh "Installing$missing" micromamba "$verb" --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge $missing
