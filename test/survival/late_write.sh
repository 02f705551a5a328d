#!/usr/bin/env bash
# late_write.sh BUILD_FOLDER WORK_FOLDER TRANSPORT...
# A writer's bytes are stuck behind a lost link when it is killed, or when it gives up. Another process
# then writes the same bytes, and the link returns.
# shellcheck source=test/service/hosts.sh
source "$(dirname "$0")/../service/hosts.sh"
cd "$2"
head -c 1M /dev/zero | tr '\0' o >old
head -c 1M /dev/zero | tr '\0' n >new

has_first_piece() { zapctl verify default old -x "$1"; }
has_stuck_bytes() { far ss -Htn dport "= :$1" | awk '$3 > 1000 {found = 1} END {exit !found}'; }
has_sent_all() { [[ -z $(far ss -Htn exclude time-wait dport "= :$1") ]]; }

# abandon TRANSPORT PORT killed|timed-out
abandon() {
  local address=$1:10.0.0.1:$2 local_address=shm:$PWD/$2.socket timeout=1m writer
  [[ $3 == killed ]] || timeout=3s
  zapd -x "$address" -x "$local_address" --size 64M 2>"$2.log" &
  eventually grep "listening.*shm" "$2.log"
  mkfifo "$2.input"
  nsenter -n -t $far_host zapctl write default -x "$address" --timeout $timeout <"$2.input" 2>"$2.writer" &
  writer=$!
  exec 3>"$2.input"
  cat old >&3
  eventually has_first_piece "$local_address"
  cut
  cat old >&3
  exec 3>&-
  eventually has_stuck_bytes "$2"
  [[ $3 != killed ]] || kill -KILL $writer
  ! wait $writer 2>/dev/null || { echo "$1: the write succeeded without a link" >&2 && false; }

  zapctl write default new --offset 1M -x "$local_address"
  mend
  eventually has_sent_all "$2"
  zapctl verify default new --offset 1M -x "$local_address"
}

port=20000
for transport in "${@:3}"; do
  abandon "$transport" $((++port)) killed
  abandon "$transport" $((++port)) timed-out
  echo "$transport: kept the newer write"
done
