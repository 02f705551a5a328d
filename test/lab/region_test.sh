# shellcheck shell=bash
# One region, over both transports, between two hosts.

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
