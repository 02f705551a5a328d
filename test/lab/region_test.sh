# shellcheck shell=bash
# One region, over every transport, between two hosts.

serve_both() { serve zapd -m server -x 'sock:*:20000' -x 'rdma:*:20001'; }

test_a_write_over_rdma_verifies_over_sock_and_rdma() {
  serve_both
  write_to rdma:10.77.0.1:20001
  verify_at sock:10.77.0.1:20000
  verify_at rdma:10.77.0.1:20001
  on_host1 stop_server
}

test_a_write_over_sock_verifies_over_rdma_and_nothing_does_before_it() {
  serve_both
  expect 1 'offset 0' zapd -m reader -x rdma:10.77.0.1:20001
  expect 1 'offset 0' zapd -m reader -x sock:10.77.0.1:20000
  write_to sock:10.77.0.1:20000
  verify_at rdma:10.77.0.1:20001
}

# With such deadlines no timer wakes the client, so one lost wake-up would stop it for good.
test_serial_reads_and_echoes_in_sleep_mode_never_stall() {
  local patient=(--poll sleep --timeout 24h)
  serve zapctl bench --listen -x 'rdma:*:20001' "${patient[@]}"
  expect 0 '"ops":100000,' zapctl bench -x rdma:10.77.0.1:20001 "${patient[@]}" --count 100000 --json
  expect 0 '"ops":5000,' zapctl bench -x rdma:10.77.0.1:20001 "${patient[@]}" --count 5000 --json \
    --op send
}

# shm reaches only the server's own host, so its clients run there.
test_a_writer_on_each_of_five_transports_verifies_on_each_other() {
  local certs=$LAB_DIR/certs writer reader
  scripts/make-certs "$certs" --host 10.77.0.1 >/dev/null
  local all=(sock:10.77.0.1:20000 shm:localhost:20002
    "tls:10.77.0.1:20003,ca=$certs/ca.pem,cert=$certs/server.pem,key=$certs/server.key"
    'fabric:10.77.0.1:20004,provider=verbs' rdma:10.77.0.1:20001)
  local listeners=("${all[@]/10.77.0.1/*}")
  near() { if [[ $2 == shm:* ]]; then on_host1 "$@"; else "$@"; fi; }
  for writer in "${all[@]}"; do
    serve zapd "${listeners[@]/#/-x}"
    near write_to "$writer"
    for reader in "${all[@]}"; do
      [[ $reader == "$writer" ]] || near verify_at "$reader"
    done
  done
}

test_a_wildcard_fabric_listener_serves_both_rails() {
  serve zapd -x 'fabric:*:20004,provider=verbs' -x 'rdma:*:20001'
  through rxe1 write_to fabric:10.77.1.1:20004,provider=verbs
  through rxe0 verify_at fabric:10.77.0.1:20004,provider=verbs
}

test_a_file_written_over_each_transport_verifies_over_each_other() {
  local certs=$LAB_DIR/file-certs file=$LAB_DIR/file offset=0 writer reader
  scripts/make-certs "$certs" --host 10.77.0.1 >/dev/null
  head -c 6M /dev/urandom >"$file"
  local all=(sock:10.77.0.1:20000 shm:localhost:20002
    "tls:10.77.0.1:20003,ca=$certs/ca.pem,cert=$certs/server.pem,key=$certs/server.key"
    'fabric:10.77.0.1:20004,provider=verbs' rdma:10.77.0.1:20001)
  over() {
    local command=(expect 0 '6291456 bytes' zapctl "$2" default "$file" --offset "$offset" -x "$1")
    if [[ $1 == shm:* ]]; then on_host1 "${command[@]}"; else "${command[@]}"; fi
  }
  serve zapd --size 7M "${all[@]/#/-x}"
  for writer in "${all[@]}"; do
    ((++offset))
    over "$writer" write
    for reader in "${all[@]}"; do
      [[ $reader == "$writer" ]] || over "$reader" verify
    done
  done
  XDG_CONFIG_HOME=/nonexistent expect 4 'copy that file' zapctl create far --size 1 -x rdma:10.77.0.1:20001
  expect 0 '' zapctl create far --size 1 -x rdma:10.77.0.1:20001
}
