# shellcheck shell=bash
# What the scripts share. Source it, from the root of the repository.

say() { printf '\n== %s\n' "$*"; }
die() { printf '%s\n' "$*" >&2; exit 1; }
have() { command -v "$1" >/dev/null; }

as_root() {
  if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

# install_package PACKAGE
install_package() {
  have apt-get || die "This needs $1. Install it, and run this again."
  say "Installing Debian's $1 with apt-get"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$1"
}

# need PROGRAM PACKAGE: installs the package if the program is missing.
need() { have "$1" || install_package "$2"; }

# Programs that the scripts fetch without installing them on the machine.
tools=$PWD/target/tools
PATH=$PATH:$tools/bin

# unpack_package PACKAGE: puts the programs of Debian's package into $tools/bin, because installing
# it would start a service.
unpack_package() {
  have apt-get || die "This needs $1. Install it, and run this again."
  say "Unpacking Debian's $1 into $tools"
  local unpacked
  unpacked=$(mktemp -d)
  as_root apt-get update -qq
  (
    cd "$unpacked" || exit
    apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$1"
    dpkg-deb --extract ./*.deb .
  )
  install -D -t "$tools/bin" "$unpacked"/usr/bin/*
  rm -rf "$unpacked"
}

need_prometheus() {
  have prometheus || unpack_package prometheus
  # Since Debian 13, promtool has a package of its own.
  have promtool || unpack_package promtool
}

# install_from_conda PROGRAM PACKAGE[=VERSION]: sets $installed to the program's path.
install_from_conda() {
  local prefix=$tools/${2/=/-}
  installed=$prefix/bin/$1
  [ -x "$installed" ] && return
  have micromamba || die "This needs micromamba, to install $2: https://mamba.readthedocs.io"
  say "Installing conda-forge's $2 into $tools"
  micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$2"
}

# need_from_conda PROGRAM PACKAGE
need_from_conda() {
  have "$1" && return
  install_from_conda "$@"
  mkdir -p "$tools/bin"
  ln -sfr "$installed" "$tools/bin/$1"
}

# need_npm_packages FOLDER: for tests only. Building the binary needs none of them.
need_npm_packages() {
  need node nodejs
  need npm npm
  node -e 'process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)' ||
    die "$1 needs Node.js 20 or later: https://nodejs.org"
  [ "$1/node_modules/.package-lock.json" -nt "$1/package-lock.json" ] && return
  say "Installing the npm packages of $1"
  (cd "$1" && npm ci --no-audit --no-fund)
}

# need_python_packages FOLDER: sets $venv to an environment with the folder's requirements.txt.
need_python_packages() {
  venv=$tools/venvs/${1##*/}
  cmp --silent "$1/requirements.txt" "$venv/requirements.txt" && return
  python3 -c 'import ensurepip' 2>/dev/null || install_package python3-venv
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' || die "$1 needs Python 3.11 or later."
  say "Installing the Python packages of $1"
  python3 -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check --no-compile --requirement "$1/requirements.txt"
  cp "$1/requirements.txt" "$venv"
}

need_rust() {
  have cargo || die "This needs Rust: https://rustup.rs"
  need cc build-essential
}

# Builds the binary, and sets $redfence to its path. Arguments go to `cargo build`.
# shellcheck disable=SC2120
build() {
  redfence=$(cargo build --locked --bin redfence "$@" --message-format json-render-diagnostics |
    sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')
}

# Makes the folder $scratch. On exit, stops the script's background jobs and removes the folder.
use_scratch() {
  scratch=$(mktemp -d)
  trap clean_up EXIT
  trap exit INT TERM
}

clean_up() {
  stop_jobs
  rm -rf "$scratch"
}

stop_jobs() {
  local job
  for job in $(jobs -p | sort -rn); do
    kill "$job" 2>/dev/null || true
    wait "$job" 2>/dev/null || true
  done
}

# wait_for TEXT LOG PID: waits up to a minute for a running process to log the text.
wait_for() {
  local _
  for _ in $(seq 600); do
    grep -qs "$1" "$2" && return
    kill -0 "$3" 2>/dev/null || break
    sleep 0.1
  done
  cat "$2" >&2
  die "Gave up waiting for \"$1\"."
}

# is_taken PORT
is_taken() { (exec 3<>"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

# free_port PORT: the first port from this one up on which nothing listens.
free_port() {
  local port=$1
  while is_taken "$port"; do port=$((port + 1)); done
  echo "$port"
}

# start_redis PORT [SETTING...]: an empty Redis that saves nothing. Sets $redis_pid. Fails if the
# port is taken, so whatever answers there afterwards is ours.
start_redis() {
  rm -f "$scratch/redis.log"
  "${REDIS_SERVER:-redis-server}" --bind 127.0.0.1 --port "$1" --dir "$scratch" --save '' "${@:2}" \
    >"$scratch/redis.log" 2>&1 &
  redis_pid=$!
  wait_for 'Ready to accept' "$scratch/redis.log" "$redis_pid"
}

# start_proxy REDIS_PORT PORT ADMIN_PORT [FLAG...]: the proxy with no other settings. Port 0 is any free port.
# Sets $proxy_pid, $proxy_port and $admin_port.
# shellcheck disable=SC2034 # The caller reads them.
start_proxy() {
  unset "${!REDFENCE_@}"
  rm -f "$scratch/proxy.log"
  NO_COLOR=1 RUST_LOG=info "$redfence" run --upstream "redis://127.0.0.1:$1" \
    --listen "127.0.0.1:$2" --admin "127.0.0.1:$3" "${@:4}" >"$scratch/proxy.log" 2>&1 &
  proxy_pid=$!
  wait_for 'listening' "$scratch/proxy.log" "$proxy_pid"
  proxy_port=$(sed -n 's/.*listening.*clients=127.0.0.1:\([0-9]*\).*/\1/p' "$scratch/proxy.log")
  admin_port=$(sed -n 's/.*listening.*admin=127.0.0.1:\([0-9]*\).*/\1/p' "$scratch/proxy.log")
}

# try_proxy REDIS_PORT [FLAG...]: sees that $redfence forwards, rewrites, refuses and stops.
try_proxy() {
  local said
  start_proxy "$1" 0 0 "${@:2}"
  said=$(printf '%s\n' 'SET probe 1' 'KEYS prob?' FLUSHALL 'GET probe' | redis-cli -p "$proxy_port")
  [[ $said == OK?probe?NOPERM\ redfence:*1 ]] || die "The proxy said: $said"
  [[ $(redis-cli -p "$1" INFO commandstats) != *cmdstat_keys:* ]] || die "KEYS reached Redis."
  kill "$proxy_pid"
  wait "$proxy_pid"
  echo "It forwards, rewrites KEYS, refuses FLUSHALL, and exits 0 on SIGTERM."
}
