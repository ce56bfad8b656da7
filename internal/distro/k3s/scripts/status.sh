# shellcheck shell=sh
# Every run reads every node, so this starts few programs.
show() {
	value=
	[ ! -e "$2" ] || read -r value <"$2"
	echo "$1=$value"
}
exists() { [ ! -e "$2" ] || echo "$1=yes"; }
show started /var/lib/hk8s/started
show host /etc/hk8s/host
show boot /proc/sys/kernel/random/boot_id
exists configured /etc/hk8s/wanted
exists retired /etc/hk8s/retired
exists data /var/lib/rancher/k3s/server/db/etcd/member/wal
[ ! -e /etc/hk8s/applied ] || LC_ALL=C sha256sum -c /etc/hk8s/applied 2>/dev/null
for certificate in /var/lib/rancher/k3s/agent/client-kubelet.crt /var/lib/rancher/k3s/server/tls/serving-kube-apiserver.crt; do
	[ ! -e "$certificate" ] || cat "$certificate"
done
echo
echo "service=$(systemctl is-active k3s.service 2>/dev/null)"
