# shellcheck shell=bash disable=SC2154
# The ways to do a piece of work over loopback, as samples.sh wants them. Each takes about a second.

# missing WHAT: warns once, and fails.
missing() {
  grep -qsxF "$1" "$work/missing" || echo "Warning: there is no $1, so it is left out" >&2
  echo "$1" >>"$work/missing"
  touch "$work/left-out"
  return 1
}

have() { command -v "$1" >/dev/null || missing "$1"; }

# await COMMAND...: until it works, for as long as the last job lives.
await() {
  until "$@"; do
    kill -0 $! || { cat "$work/said" >&2 && return 1; }
    sleep 0.02
  done
}

# serve TRANSPORT COMMAND...: sets `server` and `address`.
serve() {
  local at=$1:127.0.0.1:0 options=
  [[ $1 != tls ]] || at+=",cert=$work/server.pem,key=$work/server.key" options=",ca=$work/ca.pem"
  : >"$work/said"
  "${@:2}" -x "$at" 2>"$work/said" &
  server=$!
  await grep -q 'listening on' "$work/said"
  address=$(grep -oP 'listening on \K.*' "$work/said")$options
}

stop_server() { kill "$server" && wait "$server"; }

server_cpu_ns() { awk '{sum += $1} END {printf "%.0f\n", sum}' /proc/"$server"/task/*/schedstat; }

# against_server POLL OPTION...
against_server() {
  local before length=(--seconds 1)
  [[ $* != *--seconds* ]] || length=()
  before=$(server_cpu_ns)
  "$build/zapctl" bench -x "$address" --json "${length[@]}" --poll "$@" >"$work/result"
  bench_numbers $(($(server_cpu_ns) - before))
  stop_server
}

# bench TRANSPORT POLL OPTION...
bench() {
  serve "$1" "$build/zapctl" bench --listen --poll "$2"
  against_server "${@:2}"
}

# region TRANSPORT POLL OPTION...
region() {
  serve "$1" "$build/zapd" --poll "$2"
  against_server "${@:2}" --region bench
}

last_memcpy() {
  awk -v mb="$(field memcpy_mb_per_s)" -v size="$(field size)" 'BEGIN { print mb * 1e6 / size }'
}

# plain POLL OP SIZE WINDOW CONNECTIONS [DURATION]
plain() {
  ZAP_POLL=$1 "$build/plain-zap" "${@:2:4}" "${6:-1s}" >"$work/result"
  echo "$(field ops_per_s) $(field cpu_us_per_op)"
}

# The same program. The loader warns that this library has no symbol versions.
ldms() {
  : >"$work/result"
  [[ -n ${LDMS_PREFIX:-} ]] || missing LDMS_PREFIX || return 0
  [[ -e $LDMS_PREFIX/lib/libzap.so.0 ]] || missing "$LDMS_PREFIX/lib/libzap.so.0" || return 0
  LD_PRELOAD=$LDMS_PREFIX/lib/libzap.so.0 ZAP_LIBPATH=$LDMS_PREFIX/lib/ovis-ldms \
    "$build/plain-zap" "${@:1:4}" "${5:-1s}" >"$work/result" 2>"$work/said" ||
    { cat "$work/said" >&2 && return 1; }
  echo "$(field ops_per_s) $(field cpu_us_per_op)"
}

last_resident() {
  if [[ -s $work/result ]]; then field bytes_per_endpoint; else touch "$work/left-out"; fi
}

# For a run whose connections take so long to make that the server's CPU time would mislead.
rate_only() {
  "$@" >/dev/null
  field ops_per_s
}

is_listening() { [[ -n $(ss -Htln "sport = :$port") ]]; }

# serve_on_port COMMAND...: adds a free port to it, and sets `port`.
serve_on_port() {
  port=$((20000 + RANDOM % 10000))
  while [[ -n $(ss -Htan "sport = :$port") ]]; do port=$((port + 1)); done
  timeout 120 "$@" $port &>"$work/said" &
  await is_listening
}

# ucx TRANSPORTS TEST SIZE WINDOW COUNT. A test of latency counts each way as a message.
ucx() {
  have ucx_perftest || return 0
  local perftest=(env "UCX_TLS=$1" UCX_NET_DEVICES=lo ucx_perftest) messages=1
  [[ $2 != *_lat ]] || messages=2
  serve_on_port "${perftest[@]}" -p
  timeout 120 "${perftest[@]}" 127.0.0.1 -p $port -f -v -t "$2" -s "$3" -O "$4" -n "$5" \
    -w $(($5 / 20)) | awk -F, -v each=$messages '/^[0-9]/ { print $NF / each }'
  wait $!
}

# fabric SIZE COUNT MESSAGES_FOR_EACH_OPERATION. It has no window.
fabric() {
  have fi_pingpong || return 0
  local pingpong=(fi_pingpong -p tcp -e msg -d lo -S "$1" -I "$2")
  serve_on_port "${pingpong[@]}" -B
  timeout 120 "${pingpong[@]}" -P $port 127.0.0.1 | awk -v each="$3" 'NR == 2 { print 1e6 / $7 / each }'
  wait $!
}

# aes SIZE: in the records of TLS, on one core.
aes() {
  openssl speed -elapsed -seconds 1 -bytes 16384 -evp aes-128-gcm -mr 2>/dev/null |
    awk -F: -v size="$1" '/^\+F/ { print $4 / size }'
}

# idle_daemon CONNECTIONS
idle_daemon() {
  local before seconds=3
  serve sock "$build/zapd"
  : >"$work/clients"
  "$build/many-producers" "$address" "$1" $((seconds + 2)) idle 2>"$work/clients" &
  await grep -q ready "$work/clients"
  sleep 0.5
  before=$(server_cpu_ns)
  sleep $seconds
  awk -v ns=$(($(server_cpu_ns) - before)) -v seconds=$seconds 'BEGIN { print ns / seconds / 1e7 }'
  wait $!
  stop_server
}

# small_read [OPTION...]: with options, beside a bulk transfer that the same I/O thread serves.
small_read() {
  local client=("$build/zapctl" bench --poll sleep --json)
  ZAP_IO_MAX=1 serve sock "$build/zapctl" bench --listen --poll sleep
  if (($# > 0)); then
    "${client[@]}" -x "$address" --size 1M --window 8 --seconds 3 "$@" >/dev/null &
    sleep 0.5
  fi
  "${client[@]}" -x "$address" --seconds 2 >"$work/result"
  field p99_us
  (($# == 0)) || wait $!
  stop_server
}

# share_kept READER SIGNAL OPTION...: the rate of that function beside a client with those options that
# has had that signal, over its rate once the client has gone. It stops the server.
share_kept() {
  local greedy beside
  "$build/zapctl" bench --json -x "$address" --window 256 --seconds 30 "${@:3}" >/dev/null &
  greedy=$!
  sleep 1
  kill "-$2" $greedy
  "$1" >"$work/result" || { kill -KILL $greedy && false; }
  kill -KILL $greedy
  wait $greedy 2>/dev/null || true
  beside=$(field ops_per_s)
  "$1" >"$work/result"
  awk -v beside="$beside" -v alone="$(field ops_per_s)" 'BEGIN { print beside / alone }'
  stop_server
}

read_flat_out() { "$build/zapctl" bench --json -x "$address" --window 64 --seconds 1; }

read_steadily() { "$build/steady-reader" "$address" 2s; }

# beside_a_greedy_client SIGNAL OPTION...
beside_a_greedy_client() {
  ZAP_IO_MAX=1 serve sock "$build/zapctl" bench --listen
  share_kept read_flat_out "$@"
}

steady_beside_a_flood() {
  printf '%s\n' 'io: {threads: 1}' 'regions: {name: default, size: 1M}' >"$work/zapd.yaml"
  serve sock "$build/zapd" --config "$work/zapd.yaml"
  share_kept read_steadily CONT --region flood --op write --size 64K --poll sleep
}
