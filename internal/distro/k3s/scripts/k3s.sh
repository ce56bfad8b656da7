# shellcheck shell=sh
database=/var/lib/rancher/k3s/server/db
join=/etc/rancher/k3s/config.yaml.d/10-join.yaml

# note_edits FILE... makes the work due that undoes an edit: the host's part for root's keys, and a restart for these files.
note_edits() {
	[ -e /etc/hk8s/applied ] || return 0
	edited=$(LC_ALL=C sha256sum -c /etc/hk8s/applied 2>/dev/null) || true
	case $edited in *"authorized_keys: FAILED"*) rm -f /etc/hk8s/host ;; esac
	for file; do
		case $edited in *"$file: FAILED"*) [ ! -e /var/lib/hk8s/started ] || sed -i 's/^[^ ]*/edited/' /var/lib/hk8s/started ;; esac
	done
	rm /etc/hk8s/applied
}

# record FILE... keeps the checksums by which an edit shows.
record() {
	put /etc/hk8s/applied 600 "$(sha256sum "$@")
"
}

# map_api NAME ADDRESS...
map_api() {
	name=$1
	shift
	touch /etc/hosts
	hosts=$(grep -vF " $name" /etc/hosts || true)
	for address; do
		hosts="$hosts
$address $name"
	done
	# Written in place, as running containers may have the file itself mounted.
	holds /etc/hosts "$hosts" || printf '%s\n' "$hosts" >/etc/hosts
}

# install_k3s VERSION URL
install_k3s() {
	[ "$(/usr/local/bin/k3s --version 2>/dev/null | awk 'NR == 1 { print $3 }')" != "$1" ] || return 0
	case $(uname -m) in
	aarch64) asset=k3s-arm64 sums=sha256sum-arm64.txt ;;
	*) asset=k3s sums=sha256sum-amd64.txt ;;
	esac
	mkdir -p /usr/local/bin
	download "$2/$sums" /usr/local/bin/k3s.sums
	download "$2/$asset" /usr/local/bin/k3s.new
	expected=$(awk -v asset="$asset" '$2 == asset { print $1 }' /usr/local/bin/k3s.sums)
	actual=$(sha256sum /usr/local/bin/k3s.new)
	rm /usr/local/bin/k3s.sums
	if [ "${actual%% *}" != "$expected" ]; then
		rm /usr/local/bin/k3s.new
		echo "the download of k3s $1 does not match its checksum" >&2
		exit 1
	fi
	chmod 755 /usr/local/bin/k3s.new
	mv -f /usr/local/bin/k3s.new /usr/local/bin/k3s
}

join_cluster() {
	cp /etc/hk8s/join.yaml "$join"
}

# k3s makes db/etcd before etcd starts, so only the log in it shows that there is data.
initialise() {
	[ -d "$database/etcd/member/wal" ] || put "$join" 600 "cluster-init: true"
}

# restore SNAPSHOT
restore() {
	/usr/local/sbin/hk8s-prestart
	rm -f "$join"
	/usr/local/bin/k3s server --cluster-reset --cluster-reset-restore-path="$1" --etcd-s3=false >&2
	rm "$1"
}

# want DIGEST marks the files as complete.
want() {
	rm -f /etc/hk8s/retired
	systemctl daemon-reload
	systemctl enable --quiet k3s.service
	put /etc/hk8s/wanted 644 "$1"
}

# before_restart DIGEST VERSION COMMAND... runs a command, unless k3s has started with those.
before_restart() {
	! holds /var/lib/hk8s/started "$1 $2" || return 0
	shift 2
	"$@"
}

# run DIGEST VERSION. It does not wait: k3s has no start timeout, and a server may be waiting for a quorum.
run() {
	if holds /var/lib/hk8s/started "$1 $2"; then
		systemctl --no-block start k3s.service
	else
		systemctl --no-block restart k3s.service
	fi
}
