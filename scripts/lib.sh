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

need_rust() {
  have cargo || die "This needs Rust: https://rustup.rs"
  need cc build-essential
}

# Builds the binary, and sets $redfence to its path.
build() {
  redfence=$(cargo build --locked --bin redfence --message-format json-render-diagnostics |
    sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')
}

# Makes the folder $scratch. On exit, stops the script's background jobs and removes the folder.
use_scratch() {
  scratch=$(mktemp -d)
  trap clean_up EXIT
  trap exit INT TERM
}

clean_up() {
  local job
  for job in $(jobs -p | sort -rn); do
    kill "$job" 2>/dev/null || true
    wait "$job" 2>/dev/null || true
  done
  rm -rf "$scratch"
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

# start_redis PORT: an empty Redis that saves nothing. Sets $redis_pid. Fails if the port is taken,
# so whatever answers there afterwards is ours.
start_redis() {
  rm -f "$scratch/redis.log"
  "${REDIS_SERVER:-redis-server}" --bind 127.0.0.1 --port "$1" --dir "$scratch" --save '' \
    >"$scratch/redis.log" 2>&1 &
  redis_pid=$!
  wait_for 'Ready to accept' "$scratch/redis.log" "$redis_pid"
}

# start_proxy REDIS_PORT PORT ADMIN_PORT: the proxy with no configuration. Port 0 is any free port.
# Sets $proxy_pid, $proxy_port and $admin_port.
# shellcheck disable=SC2034 # The caller reads them.
start_proxy() {
  unset "${!REDFENCE_@}"
  NO_COLOR=1 RUST_LOG=info "$redfence" run --upstream "redis://127.0.0.1:$1" \
    --listen "127.0.0.1:$2" --admin "127.0.0.1:$3" >"$scratch/proxy.log" 2>&1 &
  proxy_pid=$!
  wait_for 'listening' "$scratch/proxy.log" "$proxy_pid"
  proxy_port=$(sed -n 's/.*listening.*clients=127.0.0.1:\([0-9]*\).*/\1/p' "$scratch/proxy.log")
  admin_port=$(sed -n 's/.*listening.*admin=127.0.0.1:\([0-9]*\).*/\1/p' "$scratch/proxy.log")
}
