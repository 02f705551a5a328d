# shellcheck shell=bash
# What a two-host test works with. Host 1 takes its orders through the shared folder, so they reach
# it whatever a test has done to the links.

# Without a new process, which is slow under emulation.
pause() {
  [[ -v never ]] || exec {never}<> <(:)
  read -r -t "$1" -u "$never" || true
}

# eventually COMMAND...: tries it for up to a minute.
eventually() {
  local deadline=$((SECONDS + 60))
  until "$@"; do
    ((SECONDS < deadline)) || { echo "gave up waiting for: $*" && return 1; }
    pause 0.05
  done
}

obey_host2() {
  local order
  while true; do
    if [[ -s $LAB_DIR/order ]]; then
      order=$(<"$LAB_DIR/order")
      : >"$LAB_DIR/order"
      eval "$order" >"$LAB_DIR/output" 2>&1
      echo $? >"$LAB_DIR/outcome"
    fi
    pause 0.05
  done
}

# on_host1 COMMAND...: runs it there, and has its output and status.
on_host1() {
  [[ -v LAB_HOST ]] || { "$@" && return || return; }
  : >"$LAB_DIR/outcome"
  echo "${*@Q}" >"$LAB_DIR/order"
  eventually test -s "$LAB_DIR/outcome"
  [[ ! -s $LAB_DIR/output ]] || echo "$(<"$LAB_DIR/output")"
  return "$(<"$LAB_DIR/outcome")"
}

start_in_background() {
  "$@" 2>"$LAB_DIR/server.log" >&2 &
  server=$!
}

signal_server() { kill "-$1" "$server"; }

stop_server() {
  [[ -v server ]] || return 0
  local pid=$server
  unset server
  kill -CONT "$pid" && kill "$pid" && wait "$pid"
}

server_said() { [[ $(<"$LAB_DIR/server.log") == *$1* ]]; }

# serve COMMAND...: replaces host 1's server, and waits for its rdma listener.
serve() {
  on_host1 stop_server || true
  : >"$LAB_DIR/server.log"
  on_host1 start_in_background "$@"
  eventually server_said 'listening on rdma:' || { cat "$LAB_DIR/server.log" && false; }
}

# expect STATUS PATTERN COMMAND...: its exit status, and a part of its output.
expect() {
  local output status=0
  output=$(timeout 120 "${@:3}" 2>&1) || status=$?
  if [[ $status != "$1" || $output != *$2* ]]; then
    echo "${*:3}: expected status $1 and '$2', but got status $status and: $output"
    return 1
  fi
}

write_to() { expect 0 'Info: data written' zapd -m writer -x "$1"; }
verify_at() { expect 0 'Info: data verified' zapd -m reader -x "$1"; }

tidy_up() { on_host1 stop_server >/dev/null || true; }
