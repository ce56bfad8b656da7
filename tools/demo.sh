#!/bin/sh
# Builds, shows and destroys the dev stack. `make demo` runs it in the sandbox.
set -eu
: "${SANDBOX_EVENTS:?run this with make demo: outside the sandbox it would build and destroy a real cluster}"

show() {
	printf '\n$ %s\n' "$*"
	"$@"
}

show pulumi up --yes --skip-preview
(umask 077 && pulumi stack output kubeconfig --show-secrets >"$KUBECONFIG")
show kubectl get nodes
show sandbox servers
show sandbox balancers
show pulumi destroy --yes --skip-preview --run-program
show sandbox servers
