# The lab: private Docker engines, each in a network namespace, joined to one "outside" namespace.
# No namespace has a route beyond the lab. Needs LAB, the lab's name.
LAB_DIR=/var/tmp/firsthop-lab/$LAB
OUTSIDE=firsthop-$LAB
DEBIAN_PATH=$TOOLS/debian/usr/sbin:$TOOLS/debian/usr/bin
CLIENT_PATH=$(conda_prefix "$DOCKER_CLI")/bin

# A lab keeps the engine that it was made with, because neither can open the other's data.
LAB_ENGINE=${FIRSTHOP_LAB_ENGINE:-$(cat "$LAB_DIR/engine" 2>/dev/null || echo stable)}
case $LAB_ENGINE in
  stable | current) . "$REPO/lab/$LAB_ENGINE-engine.sh" ;;
  *) fail "FIRSTHOP_LAB_ENGINE is \"$LAB_ENGINE\", which names no engine. Use \"stable\" (the default) or \"current\"." ;;
esac

engine_dir() { echo "$LAB_DIR/$1"; }
engine_namespace() { echo "$OUTSIDE-$1"; }
engine_address() { echo "198.51.100.$((10 + $1))"; }
engine_url() { echo "unix://$(engine_dir "$1")/docker.sock"; }
lab_docker() { "$CLIENT_PATH/docker" --host "$(engine_url "$1")" "${@:2}"; }
inside() { nsenter --net="/run/netns/$1" "${@:2}"; }

# A pid can be reused after a reboot, so the command line must name this lab too.
running() { [ -s "$1" ] && grep -qaF "$LAB_DIR" "/proc/$(<"$1")/cmdline" 2>/dev/null; }
stopped() { ! running "$1"; }

stop_process() {
  running "$1" || return 0
  kill "$(<"$1")"
  wait_for 60 stopped "$1" || kill -9 "$(<"$1")"
}

# background PIDFILE COMMAND…
background() {
  setsid "${@:2}" </dev/null >>"${1%.pid}.log" 2>&1 &
  echo $! >"$1"
}

lab_install() {
  [ "$(uname -s)" = Linux ] && [ "$(id -u)" = 0 ] ||
    fail "the lab (a private Docker engine) needs root on Debian or a relative. Start Docker instead, or run this there."
  apt_install iproute2 iptables socat libseccomp2 libdevmapper1.02.1
  apt_unpack tini busybox-static
  engine_install
  for program in "$NODE" "$TRAEFIK" "$VALKEY" "$POSTGRES" "$RESTIC" "$PROVIDER" "$DOCKER_CLI"; do conda_install "$program"; done
  install_buildx
}

# For the whole machine, because the client looks nowhere else when a command brings its own DOCKER_CONFIG.
install_buildx() {
  local plugin=/usr/local/lib/docker/cli-plugins/docker-buildx
  compgen -G '/usr/lib*/docker/cli-plugins/docker-buildx' >/dev/null && return
  compgen -G '/usr/local/lib*/docker/cli-plugins/docker-buildx' >/dev/null && return
  conda_install "$BUILDX"
  say "Installing Docker's buildx plugin as $plugin"
  install -D "$(conda_prefix "$BUILDX")/bin/docker-buildx" "$plugin"
}

# Clients may send from any address in 203.0.113.0/24 and 2001:db8:c00::/40.
outside_up() {
  [ -e "/run/netns/$OUTSIDE" ] && return
  ip netns add "$OUTSIDE"
  inside "$OUTSIDE" sysctl -qw net.ipv6.ip_nonlocal_bind=1 net.ipv6.conf.default.accept_dad=0
  ip -netns "$OUTSIDE" -batch - <<-END
	link set lo up
	link add lan type bridge
	address add 198.51.100.1/24 dev lan
	address add 2001:db8::1/64 dev lan nodad
	link set lan up
	route add local 203.0.113.0/24 dev lo
	route add local 2001:db8:c00::/40 dev lo
	END
}

engine_network_up() {
  local namespace
  namespace=$(engine_namespace "$1")
  [ -e "/run/netns/$namespace" ] && return
  ip netns add "$namespace"
  # Docker only makes its forwarding policy DROP when it finds forwarding off, as on a new server.
  inside "$namespace" sysctl -qw net.ipv4.ip_forward=0 net.ipv6.conf.default.accept_dad=0
  ip -netns "$OUTSIDE" link add "host$1" master lan up type veth peer name eth0 netns "$namespace"
  ip -netns "$namespace" -batch - <<-END
	link set lo up
	address add $(engine_address "$1")/24 dev eth0
	address add 2001:db8::$((10 + $1))/64 dev eth0 nodad
	link set eth0 up
	route add 203.0.113.0/24 via 198.51.100.1
	route add 2001:db8:c00::/40 via 2001:db8::1
	END
  # Lets tests knock on containers' own addresses, as a machine on the same switch could.
  ip -netns "$OUTSIDE" route add "198.18.$((($1 - 1) * 64)).0/18" via "$(engine_address "$1")"
}

claim_lab() {
  mkdir -p "$LAB_DIR"
  chmod 700 "$LAB_DIR"
  [ -s "$LAB_DIR/engine" ] || echo "$LAB_ENGINE" >"$LAB_DIR/engine"
  [ "$(<"$LAB_DIR/engine")" = "$LAB_ENGINE" ] ||
    fail "FIRSTHOP_LAB_ENGINE is $LAB_ENGINE, and this lab was made with the $(<"$LAB_DIR/engine") engine. Unset it, or first remove the lab and its data: npm stop, or lab/host down."
}

# engine_up NUMBER [DOCKERD FLAG…]
engine_up() {
  claim_lab
  running "$(engine_dir "$1")/dockerd.pid" || engine_start "$@"
  engine_check "$1"
}

engine_start() {
  local number=$1 dir
  dir=$(engine_dir "$number")
  say "Starting a private Docker engine in $dir"
  mkdir -p "$dir"
  outside_up
  engine_network_up "$number"
  # With FIRSTHOP_LAB_POOLS='[]' it has Docker's own pools, which the outside has no route to.
  local pools="[{ \"base\": \"198.18.$(((number - 1) * 64)).0/18\", \"size\": 24 }]"
  cat >"$dir/daemon.json" <<-END
	{
	  "hosts": ["$(engine_url "$number")"],
	  "data-root": "$dir/data",
	  "exec-root": "$dir/run",
	  "pidfile": "$dir/own.lock",
	  $(engine_settings "$number"),
	  "containerd-namespace": "$LAB-$number",
	  "group": "root",
	  "dns": ["127.0.0.1"],
	  "bip": "198.19.$number.1/24",
	  "default-address-pools": ${FIRSTHOP_LAB_POOLS:-$pools}
	}
	END
  rm -f "$dir/own.lock"
  echo "nameserver 127.0.0.1" >"$dir/resolv.conf"
  # Its own mount namespace: no outside name server, and nothing stays mounted however the engine ends.
  PATH=$ENGINE_PATH:$PATH:/usr/sbin background "$dir/dockerd.pid" \
    nsenter --net="/run/netns/$(engine_namespace "$number")" unshare --mount --propagation slave \
    sh -c 'mount --bind "$0" /etc/resolv.conf && mount --make-rshared / && exec "$@"' "$dir/resolv.conf" \
    dockerd --config-file "$dir/daemon.json" "${@:2}"
  wait_for 60 lab_docker "$number" info || {
    tail -n 20 "$dir/dockerd.log" >&2
    fail "the private engine did not start; its log ends as above."
  }
}

engine_stop() { stop_process "$(engine_dir "$1")/dockerd.pid"; }

# Carries 127.0.0.1:PORT on this machine to the same port of engine 1, through a socket file.
forward_port() {
  local socket=$LAB_DIR/forward.sock
  running "$LAB_DIR/forward-in.pid" || background "$LAB_DIR/forward-in.pid" \
    nsenter --net="/run/netns/$OUTSIDE" \
    socat "UNIX-LISTEN:$socket,fork,unlink-early,backlog=512" "TCP:$(engine_address 1):$1,nodelay"
  running "$LAB_DIR/forward-out.pid" || background "$LAB_DIR/forward-out.pid" \
    socat "TCP-LISTEN:$1,bind=127.0.0.1,fork,reuseaddr,nodelay,backlog=512" "UNIX-CONNECT:$socket"
}

stop_forwarding() {
  stop_process "$LAB_DIR/forward-in.pid"
  stop_process "$LAB_DIR/forward-out.pid"
}

lab_down() {
  local pidfile namespace
  for pidfile in "$LAB_DIR"/*.pid "$LAB_DIR"/*/dockerd.pid; do stop_process "$pidfile"; done
  for namespace in "/run/netns/$OUTSIDE" "/run/netns/$OUTSIDE"-*; do
    [ -e "$namespace" ] || continue
    ip netns pids "${namespace##*/}" | xargs --no-run-if-empty kill -9 2>/dev/null || true
    ip netns delete "${namespace##*/}"
  done
  rm -rf "$LAB_DIR"
}
