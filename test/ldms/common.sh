# shellcheck shell=bash
# LDMS's own programs, as they were built, on either library.

# command_on ours|theirs PROGRAM: sets `command` to the words that run it.
command_on() {
  local library=$LDMS_PREFIX/lib
  [[ $1 == theirs ]] || library=$LD_LIBRARY_PATH
  # An LDMS site may well have ZAP_LIBPATH set.
  command=(env "LD_LIBRARY_PATH=$library" "ZAP_LIBPATH=$LDMS_PREFIX/lib/ovis-ldms"
    stdbuf -oL "$LDMS_PREFIX/sbin/$2")
}

free_port() {
  local port=$((20000 + RANDOM % 10000))
  while [[ -n $(ss -Htan "sport = :$port") ]]; do port=$((port + 1)); done
  echo "$port"
}

# listening TRANSPORT PORT
listening() {
  if [[ $1 == rdma ]]; then
    rdma resource show cm_id | grep -q "LISTEN.*:$2 "
  else
    [[ -n $(ss -Htln "sport = :$2") ]]
  fi
}

# shellcheck disable=SC2154 # start_in_background sets it
await_server() {
  local pid=$server
  timeout 60 tail --pid="$pid" -s 0.1 -f /dev/null && unset server && wait "$pid"
}

# start_server SIDE TRANSPORT PORT PROGRAM ARGUMENT...
start_server() {
  command_on "$1" "$4"
  on_host1 start_in_background "${command[@]}" "${@:5}"
  eventually on_host1 listening "$2" "$3"
}

# Each takes: TRANSPORT SERVER_ADDRESS SERVER_SIDE CLIENT_SIDE

basic() {
  local port
  port=$(free_port)
  start_server "$3" "$1" "$port" zap_test -x "$1" -h "$2" -p "$port" -s
  command_on "$4" zap_test
  expect 0 'client SUCCESS' "${command[@]}" -x "$1" -h "$2" -p "$port"
  on_host1 await_server
  server_said 'server SUCCESS'
}

big() {
  local port
  port=$(free_port)
  start_server "$3" "$1" "$port" zap_test_big -x "$1" -h "$2" -p "$port" -s
  command_on "$4" zap_test_big
  expect 0 'VERIFIED' "${command[@]}" -x "$1" -h "$2" -p "$port"
  on_host1 await_server
  server_said 'is a success'
}

# It would run for ever, so it is stopped after its fourth round.
many_read() {
  local port client log=$LAB_DIR/client.log
  port=$(free_port)
  start_server "$3" "$1" "$port" zap_test_many_read -x "$1" -h "$2" -p "$port" -s
  command_on "$4" zap_test_many_read
  : >"$log"
  timeout 90 "${command[@]}" -x "$1" -h "$2" -p "$port" &>"$log" &
  client=$!
  eventually grep -q '(round: 3) 1024 read completions' "$log"
  kill "$client"
  expect 1 '' grep -Ev 'Received 1024 rendezvous|1024 read completions' "$log"
  on_host1 signal_server 0 # it is still there
  on_host1 stop_server || true
}

shared_map() {
  local port
  port=$(free_port)
  start_server "$3" "$1" "$port" zap_test_shared_map -m server -x "$1:$2:$port"
  command_on "$4" zap_test_shared_map
  expect 0 'write completed, status: 0' "${command[@]}" -m writer -x "$1:$2:$port"
  expect 0 'data verified' "${command[@]}" -m reader -x "$1:$2:$port"
  verify_at "$1:$2:$port"
  on_host1 signal_server 0 # it is still there
  on_host1 stop_server || true
}

# sampler_configuration SETS
sampler_configuration() {
  local set
  for ((set = 0; set < $1; set++)); do
    echo "load name=memory$set plugin=meminfo"
    echo "config name=memory$set producer=node instance=node/memory$set"
    echo "start name=memory$set interval=1000000"
  done
}
