#!/bin/sh
# Builds, changes and destroys a cluster in the Hetzner project of HCLOUD_TOKEN. `make live` runs it
# against Hetzner itself, and a test runs it in the sandbox.
set -eu
: "${HCLOUD_TOKEN:?set it to a read-write token, best of an empty project}"
distribution=${1:-talos}
type=${SERVER_TYPE:-cpx22}
next=${NEXT_KUBERNETES:-v1.36.3}

work=$(mktemp -d)
export PULUMI_BACKEND_URL="file://$work" PULUMI_CONFIG_PASSPHRASE=live KUBECONFIG="$work/kubeconfig"
run() { pulumi "$@" --stack live --config-file "$work/stack.yaml" --non-interactive; }
edit() { run config set --path "hk8s:cluster.$1" "$2"; }

cat >"$work/stack.yaml" <<END
config:
  hk8s:cluster:
    name: hk8s-live
    distribution: $distribution
    location: ${LOCATION:-fsn1}
    kubeconfigPath: $KUBECONFIG
    destroy: {deleteVolumes: true, deleteImages: true}
    controlPlanes:
      cp: {serverType: $type, count: 3}
    workers:
      web: {serverType: $type, count: 2}
  hk8s:network: {allow: [auto]}
  hk8s:ingress: {provider: traefik, loadBalancers: {main: {}}}
END
pulumi stack init live --no-select --non-interactive >/dev/null
run preview --suppress-outputs >"$work/preview" 2>&1 || { cat "$work/preview"; exit 1; }
grep 'Cost: ' "$work/preview"
echo "Hetzner bills each server by the started hour. Expect two hours of that, which is about 1/300 of the monthly price."
printf 'Type yes to build, change and destroy this %s cluster: ' "$distribution"
read -r answer || true
if [ "$answer" != yes ]; then
	rm -rf "$work"
	exit 1
fi

finish() {
	status=$?
	if run destroy --yes --skip-preview --run-program; then
		rm -rf "$work"
		exit "$status"
	fi
	echo "The destroy failed, so servers may still be billed. They have the label hk8s/cluster=hk8s-live; the state is in $work." >&2
	exit 1
}
trap finish EXIT
trap 'exit 130' INT TERM

# deploy NODE... runs `up`, and checks that exactly these nodes are Ready.
deploy() {
	run up --yes --skip-preview
	ready=$(kubectl get nodes --no-headers | awk '$2 == "Ready" { sub("hk8s-live-", "", $1); printf "%s ", $1 }')
	[ "$ready" = "$* " ] || { echo "wanted $* to be Ready, and got $ready" >&2; exit 1; }
}

deploy cp-1 cp-2 cp-3 web-1 web-2
run up --yes --skip-preview --expect-no-changes

edit 'controlPlanes.cp.omit[0]' 1
edit workers.web.count 1
edit workers.web.labels.tier edge
deploy cp-2 cp-3 cp-4 web-1
edit kubernetesVersion "$next"
deploy cp-2 cp-3 cp-4 web-1
kubectl get node hk8s-live-web-1 --no-headers --show-labels | grep "$next.*tier=edge"
echo "The $distribution cluster was built, changed and upgraded."
