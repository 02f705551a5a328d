# shellcheck shell=bash
# What a two-host test works with. Host 1 takes its orders through the shared folder, so they reach
# it whatever a test has done to the links.

# Without a new process, which is slow under emulation.
pause() {
  [[ -v never ]] || exec {never}<> <(:)
  read -r -t "$1" -u "$never" || true
}

# eventually COMMAND...: tries it for up to 30 s. After ten tries it slows down, as each is costly.
eventually() {
  local deadline=$((SECONDS + 30)) tries=0
  until "$@"; do
    ((SECONDS < deadline)) || { echo "gave up waiting for: $*" && return 1; }
    if ((++tries < 10)); then pause 0.05; else pause 0.25; fi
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
  eventually test -s "$LAB_DIR/outcome" || { echo "host 1 did not answer: $*" && return 1; }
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
  output=$(timeout 300 "${@:3}" 2>&1) || status=$?
  if [[ $status != "$1" || $output != *$2* ]]; then
    echo "${*:3}: expected status $1 and '$2', but got status $status and: $output"
    return 1
  fi
}

write_to() { expect 0 'Info: data written' zapd -m writer -x "$1"; }
verify_at() { expect 0 'Info: data verified' zapd -m reader -x "$1"; }

on_both() {
  "$@"
  on_host1 "$@"
}

# afterwards COMMAND...: undoes something when the test ends, newest first.
afterwards() { undo=("${*@Q}" "${undo[@]}"); }

# Where each thread of the programs waits in the kernel, and the kernel's last words.
describe_guest() {
  local task
  echo "Host $LAB_HOST:"
  for task in /proc/[0-9]*/task/*; do
    [[ $(readlink "$task/exe") != */@(zap*|rdma) ]] || cat "$task"/{comm,stack}
  done 2>/dev/null
  dmesg | tail -n 10
}

tidy_up() {
  local status=$? step
  set +e
  trap - ERR
  [[ $status == 0 || ! -v LAB_HOST ]] || on_both describe_guest
  on_host1 stop_server >/dev/null
  for step in "${undo[@]}"; do eval "$step"; done
}

packets_sent() { echo "$(<"/sys/class/infiniband/$1/ports/1/hw_counters/sent_pkts")"; }

# through DEVICE COMMAND...: that device, and not this host's other one, carries its traffic.
through() {
  local other=rxe$((1 - ${1#rxe})) before idle
  before=$(packets_sent "$1") idle=$(packets_sent "$other")
  "${@:2}"
  (($(packets_sent "$1") > before && $(packets_sent "$other") == idle))
}

# Both links share each guest's one CPU, so any split of a transfer is as fast as another. This makes
# the links the limit.
limit_rates() {
  local link
  for link in eth0 eth1; do
    on_both tc qdisc add dev $link root netem rate 24mbit limit 10000
    afterwards on_both tc qdisc del dev $link root
  done
}

# A link that goes down loses its IPv6 addresses.
restore_rail1() {
  ip link set eth1 mtu 9000 up
  ip address replace "10.77.1.$LAB_HOST/24" dev eth1
  ip address replace "fd77:1::$LAB_HOST/64" dev eth1 nodad
  ip address replace "fe80::$LAB_HOST/64" dev eth1 nodad
  [[ $LAB_DRIVER == siw ]] || scripts/soft-roce add eth1 >/dev/null
}

# Soft-RoCE's connection manager stays deaf once it has tried to send on a link that is down, as
# rping shows too. Only a new device mends that.
renew_rail1() {
  [[ $LAB_DRIVER == siw ]] || quietly scripts/soft-roce remove eth1
  restore_rail1
}

quietly() { "$@" &>/dev/null; }

# as_user_with_locked_kib N: sets `user` to the words that run a program so. The programs are
# copied, as an ordinary user may not reach the build folder.
# shellcheck disable=SC2034
as_user_with_locked_kib() {
  local copy=$TMPDIR/programs
  if [[ ! -d $copy ]]; then
    mkdir -m 755 "$copy"
    cp -P "$LD_LIBRARY_PATH"/{zapctl,libzap.so*,zap_*.so,zap} "$copy"
    chmod -R a+rX "$copy"
    mkdir -p "$copy/config/zap"
  fi
  [[ ! -e $XDG_CONFIG_HOME/zap/key ]] || install -m 600 -o 65534 "$XDG_CONFIG_HOME/zap/key" "$copy/config/zap"
  user=(prlimit --memlock=$(($1 * 1024)) setpriv --reuid=65534 --regid=65534 --clear-groups
    env "PATH=$copy" "LD_LIBRARY_PATH=$copy" "XDG_CONFIG_HOME=$copy/config")
}
