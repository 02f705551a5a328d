#!/usr/bin/env bash
# partition.sh BUILD_FOLDER WORK_FOLDER TRANSPORT...
# With the default deadlines, and for each transport one connection that is busy and one that is idle.
# zapd runs under CAP_COMMAND, if that is set.
# shellcheck source=test/service/hosts.sh
source "$(dirname "$0")/../service/hosts.sh"
cd "$2"

has_clients() { [[ $(zapctl status -x "shm:$PWD/$1.socket" --json) == *"\"connections\":$(($2 + 1)),"* ]]; }
is_connected() { [[ -n $(far ss -Htn state established dport "= :${addresses[$1]##*:}") ]]; }
has_failed() { grep -E '^Error: .*(went silent|did not answer|gave no answer)' "$1.load"; }

read -ra capped <<<"${CAP_COMMAND:-}"
declare -A addresses
port=20000
for transport in "${@:3}"; do
  address=$transport:10.0.0.1:$((++port)) addresses[$transport]=$address
  "${capped[@]}" zapd -x "$address" -x "shm:$PWD/$transport.socket" 2>"$transport.log" &
  zapctl bench --listen -x "$transport:10.0.0.1:$((port + 100))" --poll sleep 2>"$transport.bench" &
  eventually grep listening "$transport.log"
  eventually grep listening "$transport.bench"
  far many-producers "$address" 1 100 idle 2>/dev/null &
  # zapctl would put its own, shorter, time-out in place of the default.
  ZAP_PEER_TIMEOUT=20s far zapctl bench -x "$transport:10.0.0.1:$((port + 100))" --op write --size 4K \
    --seconds 100 --poll sleep &>"$transport.load" &
  eventually has_clients "$transport" 1
done

sleep 1
cut
sleep 1
mend
sleep 2
for transport in "${@:3}"; do
  has_clients "$transport" 1
  is_connected "$transport"
  [[ ! -s $transport.load ]] || { cat "$transport.load" >&2 && false; }
done

cut
sleep 22
for transport in "${@:3}"; do
  has_failed "$transport" >/dev/null || { cat "$transport.load" >&2 && false; }
  has_clients "$transport" 0
  ! is_connected "$transport" || { echo "$transport: the idle client did not notice" >&2 && false; }
  for server in "$transport".{log,bench}; do
    grep -q 'ended: the peer went silent' "$server" || { cat "$server" >&2 && false; }
  done
done

mend
for transport in "${@:3}"; do
  far zapd -m writer -x "${addresses[$transport]}" >/dev/null
  far zapd -m reader -x "${addresses[$transport]}" >/dev/null
  echo "$transport: outlived, noticed, recovered"
done
