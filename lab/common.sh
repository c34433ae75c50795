# Sourced by every script here: where things live, and how to install what is missing.
set -euo pipefail

REPO=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
TOOLS=${FIRSTHOP_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/firsthop}

export CHECKPOINT_DISABLE=1 DISABLE_VERSION_CHECK=1 DO_NOT_TRACK=1
export BETTER_AUTH_TELEMETRY=0 NEXT_TELEMETRY_DISABLED=1 npm_config_update_notifier=false

say() { printf '%s\n' "$*" >&2; }
fail() { say "firsthop: $*"; exit 1; }
has() { command -v "$1" >/dev/null 2>&1; }

# Runs a command, and shows its output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1) || { say "$output"; fail "this failed: $*"; }
}

# wait_for SECONDS COMMAND…
wait_for() {
  local deadline=$((SECONDS + $1))
  shift
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || return 1
    sleep 0.1
  done
}

conda_prefix() { printf '%s/conda/%s' "$TOOLS" "${1/=/-}"; }

# conda_install NAME=VERSION, each into a folder of its own.
conda_install() {
  local prefix
  prefix=$(conda_prefix "$1")
  [ -e "$prefix/.installed" ] && return
  has micromamba || fail "${1/=/ } is missing. Install micromamba (https://mamba.readthedocs.io) and run this again${2:+, or $2}."
  say "Installing ${1/=/ } from conda-forge into $prefix"
  rm -rf "$prefix"
  quietly micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$prefix" "$1"
  touch "$prefix/.installed"
}

conda_use() {
  conda_install "$@"
  PATH=$(conda_prefix "$1")/bin:$PATH
}

apt_refresh() {
  has apt-get && [ "$(id -u)" = 0 ] || fail "these Debian packages are missing, and installing them needs apt-get and root: $*"
  [ -n "${apt_refreshed:-}" ] || quietly apt-get update
  apt_refreshed=1
}

apt_install() {
  local package missing=()
  for package; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  apt_refresh "${missing[@]}"
  say "Installing Debian packages: ${missing[*]}"
  DEBIAN_FRONTEND=noninteractive quietly apt-get install --yes --no-install-recommends "${missing[@]}"
}

# Servers are unpacked rather than installed, because installing one starts it for the whole machine.
apt_unpack() {
  local package download root=$TOOLS/debian
  for package; do
    [ -e "$root/.$package" ] && continue
    apt_refresh "$package"
    say "Unpacking Debian's $package into $root"
    download=$(mktemp -d)
    (cd "$download" && quietly apt-get download "$package")
    mkdir -p "$root"
    dpkg-deb --extract "$download"/*.deb "$root"
    rm -rf "$download"
    touch "$root/.$package"
  done
}
