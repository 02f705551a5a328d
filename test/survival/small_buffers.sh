#!/usr/bin/env bash
# small_buffers.sh BUILD_FOLDER WORK_FOLDER TRANSPORT...
# Every socket of both hosts has buffers of 4 KiB, and the side that receives is stopped again and again.
# shellcheck source=test/service/hosts.sh
source "$(dirname "$0")/../service/hosts.sh"
cd "$2"
export ZAP_POLL=sleep # so that every small step needs a wake-up, and none spins on a busy host
for side in near far; do
  $side tee /proc/sys/net/ipv4/tcp_{r,w}mem <<<'4096 4096 4096' >/dev/null
done
openssl enc -aes-128-ctr -K "$(printf %032d 1)" -iv "$(printf %032d 0)" </dev/zero 2>/dev/null |
  head -c 64M >sent

# halting READER CLIENT: until that client has finished.
halting() {
  while kill -0 "$2" 2>/dev/null && kill -STOP "$1" 2>/dev/null; do
    sleep 0.02
    kill -CONT "$1" 2>/dev/null || true # it may have been on its way out
    sleep 0.1
  done
  wait "$2"
}

exchange() {
  local transport=$1 address=$1:10.0.0.1:$2 server
  zapd -x "$address" --size 64M 2>"$transport.log" &
  server=$!
  eventually grep listening "$transport.log"
  nsenter -n -t $far_host zapctl write default sent -x "$address" --timeout 1m &
  halting $server $!
  nsenter -n -t $far_host zapctl read default -o "$transport" -x "$address" --timeout 1m &
  halting $! $!
  cmp sent "$transport"
  echo "$transport: exact"
}

port=20000
for transport in "${@:3}"; do
  exchange "$transport" $((++port))
done
