# shellcheck shell=bash disable=SC2154
# Each fault ends in a named error within its deadline, and leaves nothing behind.

server_at=rdma:10.77.1.1:20001
deadline=4 # seconds

resources() { rdma resource show | cut -d: -f2- | sort | tr -s ' \n' ' '; }
resources_are() { [[ $(resources) == "$1" ]]; }
has_sent() { (($(packets_sent rxe1) > $1)); }
has_connections() { (($(rdma resource show qp | grep -c 'RC .*state RTS' || true) == $1)); }

# listener_is up|down: what zapctl status says of the server's rdma listener.
listener_is() {
  local state='"up":true,"cause":null'
  [[ $1 == up ]] || state='"up":false,"cause":"'
  [[ $(zapctl status --json -x sock:10.77.0.1:20000) =~ \"address\":\"rdma:[^\"]*\",$state ]]
}

serve_bench() {
  serve zapctl bench --listen -x "${1:-rdma:*:20001}" --timeout "${deadline}s"
  at_rest=$(on_host1 resources) here_at_rest=$(resources)
}

serves_again_with_nothing_left() {
  eventually expect 0 'ops/s' zapctl bench -x $server_at --count 10 >/dev/null
  eventually on_host1 resources_are "$at_rest"
  eventually resources_are "$here_at_rest"
}

# start_load OPTION...: returns once data is moving.
start_load() {
  local before
  before=$(packets_sent rxe1)
  zapctl bench -x $server_at --seconds 100 --timeout "${deadline}s" "$@" &>"$TMPDIR/load" &
  load=$!
  afterwards quietly wait $load
  afterwards quietly kill -KILL $load
  eventually has_sent $((before + 200))
}

# The slack is for emulation, and is far below the default deadline.
load_ends_with() {
  local status=0 started=$SECONDS
  timeout 30 tail --pid="$load" -s 0.1 -f /dev/null
  wait "$load" || status=$?
  expect 0 "Error: *$1" cat "$TMPDIR/load"
  ((status == 3 && SECONDS - started <= deadline + 3)) ||
    { echo "status $status after $((SECONDS - started)) s: $(<"$TMPDIR/load")" && false; }
}

test_a_closed_port_and_an_unused_address_are_named() {
  serve_bench
  expect 3 'Connection refused' zapctl bench -x rdma:10.77.1.1:20009
  expect 3 'no neighbour entry for 10.77.1.9 on eth1' zapctl bench -x rdma:10.77.1.9:20001
  serves_again_with_nothing_left
}

test_a_peer_that_is_killed_mid_transfer_is_noticed_by_either_side() {
  serve_bench
  start_load --op write --size 64K --window 4
  quietly eval "kill -KILL $load; wait $load" || true
  serves_again_with_nothing_left
  start_load --op write --size 64K --window 4
  on_host1 signal_server KILL
  # The kernel frees a dead process's memory windows before its connections, and a write may land
  # in between.
  load_ends_with "@(the connection with $server_at ended|$server_at: *as when the peer exits)"
  eventually resources_are "$here_at_rest"
}

test_a_stopped_peer_fails_only_what_needs_its_cpu() {
  local reader
  serve_bench
  start_load --op read
  reader=$load
  start_load --op send --size 2000 --window 64
  eventually on_host1 has_connections 2
  on_host1 signal_server STOP
  load_ends_with 'did not answer within 4 s'
  expect 3 'did not complete the handshake within 4 s' zapctl bench -x $server_at --timeout 4s
  eventually has_sent $(($(packets_sent rxe1) + 200))
  kill "$reader" # it has outlasted the deadline
  on_host1 signal_server CONT
  serves_again_with_nothing_left
}

test_a_link_that_goes_down_is_named_on_both_sides() {
  afterwards on_both renew_rail1
  serve_bench
  start_load
  ip link set eth1 down
  load_ends_with 'port 1 of rxe1 is DOWN'
  eventually server_said 'ended: the peer' # though it had nothing under way
  renew_rail1
  serves_again_with_nothing_left

  start_load --size 16K --window 8 # so that the server is likely to be sending
  on_host1 ip link set eth1 down
  load_ends_with 'ended: the peer'
  eventually server_said 'port 1 of rxe1 is DOWN'
  on_host1 renew_rail1
  serves_again_with_nothing_left
}

test_an_address_that_is_removed_under_a_connection_is_named() {
  afterwards restore_rail1
  serve_bench
  start_load
  ip address delete 10.77.1.2/24 dev eth1
  load_ends_with 'this host no longer has the address 10.77.1.2'
  eventually server_said 'ended: the peer'
  renew_rail1
  serves_again_with_nothing_left
}

test_a_connection_survives_a_brief_outage_and_names_a_long_one() {
  local deadline=10
  serve_bench
  start_load
  tc qdisc add dev eth1 root netem loss 100%
  pause 1
  tc qdisc delete dev eth1 root
  eventually has_sent $(($(packets_sent rxe1) + 200))
  afterwards tc qdisc delete dev eth1 root
  tc qdisc add dev eth1 root netem loss 100%
  load_ends_with "the peer's adapter stopped answering"
}

# With the default deadline.
test_both_ends_of_an_idle_connection_notice_a_partition_and_connect_again_after_it() {
  serve zapd -x $server_at
  many-producers $server_at 1 100 idle 2>"$TMPDIR/idler" &
  afterwards quietly wait $!
  afterwards quietly kill -KILL $!
  eventually grep -q ready "$TMPDIR/idler"
  has_connections 1
  on_host1 has_connections 1
  afterwards quietly on_both tc qdisc delete dev eth1 root
  on_both tc qdisc add dev eth1 root netem loss 100%
  eventually server_said 'ended: the peer*@(went silent|stopped answering)'
  eventually has_connections 0
  on_both tc qdisc delete dev eth1 root
  on_both ip neighbour flush dev eth1 # a lookup that began during the partition could still fail
  write_to $server_at
  verify_at $server_at
}

test_a_listener_comes_back_after_its_link_has_lost_its_address() {
  afterwards on_host1 restore_rail1
  serve zapd -x 'rdma:[fd77:1::1]:20001' -x 'sock:*:20000'
  write_to 'rdma:[fd77:1::1]:20001'
  on_host1 ip link set eth1 down
  eventually server_said 'is down'
  listener_is down
  on_host1 restore_rail1
  eventually server_said 'is up again'
  listener_is up
  verify_at 'rdma:[fd77:1::1]:20001'
}

test_a_deleted_device_is_named_and_is_served_again_when_it_is_back() {
  local listener
  afterwards on_both restore_rail1
  for listener in 'rdma:*:20001' 'rdma:*:20001,dev=rxe1'; do
    serve_bench "$listener"
    start_load
    on_host1 timeout 20 scripts/soft-roce remove eth1 &>/dev/null
    load_ends_with "the connection with $server_at ended"
    server_said 'rxe1*removed'
    on_host1 restore_rail1
    serves_again_with_nothing_left
  done
  start_load
  timeout 20 scripts/soft-roce remove eth1 &>/dev/null
  load_ends_with 'rxe1*removed'
}

test_a_listener_starts_when_the_first_device_appears() {
  afterwards on_host1 restore_rail1
  afterwards quietly on_host1 scripts/soft-roce add eth0
  quietly on_host1 scripts/soft-roce remove eth0
  quietly on_host1 scripts/soft-roce remove eth1
  on_host1 start_in_background zapd -x 'rdma:*:20001' -x 'sock:*:20000'
  eventually server_said 'has no RDMA device'
  write_to sock:10.77.0.1:20000
  quietly on_host1 scripts/soft-roce add eth0
  eventually server_said 'listening on rdma'
  verify_at rdma:10.77.0.1:20001

  # librdmacm never closes a host's last device, so one without a link stays behind.
  on_host1 ip link set eth1 down
  quietly on_host1 scripts/soft-roce add eth1
  listener_is up
  quietly on_host1 timeout 20 scripts/soft-roce remove eth0
  eventually listener_is down
  quietly on_host1 scripts/soft-roce add eth0
  eventually listener_is up
  verify_at rdma:10.77.0.1:20001
}

test_a_low_locked_memory_limit_is_named() {
  serve_bench
  as_user_with_locked_kib 64
  expect 1 'locked-memory limit is 64 KiB; raise it with ulimit -l' "${user[@]}" zapctl bench -x $server_at
  as_user_with_locked_kib 1024
  expect 1 'cannot register 4 MiB on rxe1: the locked-memory limit is 1 MiB' \
    "${user[@]}" zapctl bench -x $server_at --size 4M
  serves_again_with_nothing_left
}

test_data_verifies_on_each_transport_over_a_link_that_loses_one_packet_in_twenty() {
  local address op addresses=() options=() port=20010
  quietly scripts/make-certs "$LAB_DIR/lossy" --host 10.77.1.1
  for address in sock "tls,cert=$LAB_DIR/lossy/server.pem,key=$LAB_DIR/lossy/server.key" \
    fabric,provider={tcp,verbs} rdma; do
    addresses+=("${address%%,*}:10.77.1.1:$((++port))${address#"${address%%,*}"}")
    options+=(-x "${addresses[-1]}")
  done
  export ZAP_HANDSHAKE_TIMEOUT=1m ZAP_TLS_CA=$LAB_DIR/lossy/ca.pem
  serve env ZAP_HANDSHAKE_TIMEOUT=1m zapctl bench --listen "${options[@]}"
  afterwards on_both tc qdisc delete dev eth1 root
  on_both tc qdisc add dev eth1 root netem loss 5%
  for address in "${addresses[@]}"; do
    for op in read write send; do
      expect 0 '"ops":60,' zapctl bench -x "${address%%,cert=*}" --op $op --size 2000 --window 8 --count 60 --json
    done
  done
  tc -s qdisc show dev eth1 | grep -q 'dropped [1-9]'
}
