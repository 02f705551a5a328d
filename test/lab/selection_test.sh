# shellcheck shell=bash
# Addresses, device selectors and traffic classes, with the devices' counters as witnesses.

# A fresh server each time, so that the reader can see only this write.
write_and_verify() {
  serve zapd -x 'rdma:*:20001'
  write_to "$1"
  verify_at "$1"
}

gid_index() { zapctl info | awk -v device="$1" -v gid="$2" '$1 == device && $6 == gid {print $3}'; }

test_ipv4_and_global_ipv6_take_their_rails() {
  through rxe0 write_and_verify rdma:10.77.0.1:20001
  through rxe1 write_and_verify 'rdma:[fd77:1::1]:20001'
}

test_a_zone_picks_the_rail_of_a_link_local_address() {
  through rxe0 write_and_verify 'rdma:[fe80::1%eth0]:20001'
  through rxe1 write_and_verify 'rdma:[fe80::1%eth1]:20001'
  through rxe1 verify_at 'rdma:[fe80::1]:20001,dev=rxe1'
  serve zapd -x 'rdma:[fe80::1%eth1]:20001'
  through rxe1 write_to 'rdma:[fe80::1%eth1]:20001'
  expect 3 'refused' zapd -m reader -x 'rdma:[fe80::1%eth0]:20001'
}

test_a_link_with_only_ipv6_works() {
  afterwards on_both restore_rail1
  on_both ip -4 address flush dev eth1
  through rxe1 write_and_verify 'rdma:[fd77:1::1]:20001'
}

test_each_kind_of_selector_carries_the_traffic_as_asked() {
  local gid selector
  serve zapd -x 'rdma:*:20001'
  write_to rdma:10.77.0.1:20001
  through rxe1 verify_at 'rdma:[fe80::1]:20001,dev=rxe1'
  through rxe1 verify_at 'rdma:[fe80::1]:20001,dev=fe80::2%eth1'
  ZAP_RDMA_DEVICE=rxe1 through rxe1 verify_at 'rdma:[fe80::1]:20001,dev='
  ZAP_RDMA_DEVICE=rxe1 through rxe0 verify_at 'rdma:[fe80::1]:20001,dev=rxe0'

  afterwards ip address delete 10.77.1.22/24 dev eth1
  ip address add 10.77.1.22/24 dev eth1
  gid=$(gid_index rxe1 ::ffff:10.77.1.22)
  for selector in 10.77.1.22 "rxe1:1:$gid"; do # the routing table would pick 10.77.1.2
    ZAP_LOG=info through rxe1 expect 0 "through rxe1 port 1, GID $gid (::ffff:10.77.1.22)*verified" \
      zapd -m reader -x "rdma:10.77.1.1:20001,dev=$selector"
  done
}

set_probes() { echo "$1" >/proc/sys/net/ipv6/conf/eth1/dad_transmits; }

test_a_listener_takes_an_ipv6_address_once_it_is_no_longer_tentative() {
  afterwards on_host1 set_probes 1
  afterwards on_host1 ip address delete fd77:1::99/64 dev eth1
  on_host1 set_probes 5
  on_host1 ip address add fd77:1::99/64 dev eth1
  serve zapd -x 'rdma:*:20001,dev=rxe1'
  write_to 'rdma:[fd77:1::1]:20001'
  eventually server_said 'down in part: fd77:1::99*up again'
  verify_at 'rdma:[fd77:1::99]:20001'
}

test_listeners_keep_to_their_devices_and_can_share_a_port() {
  serve zapd -x 'rdma:*:20001,dev=rxe1'
  write_to rdma:10.77.1.1:20001
  verify_at 'rdma:[fd77:1::1]:20001'
  expect 3 'refused' zapd -m reader -x rdma:10.77.0.1:20001

  serve zapd -x "rdma:*:20001,dev=rxe0:$(on_host1 gid_index rxe0 fd77::1)" -x 'rdma:*:20001,dev=rxe1'
  eventually server_said 'listening*listening'
  write_to 'rdma:[fd77::1]:20001'
  verify_at rdma:10.77.1.1:20001
  expect 3 'refused' zapd -m reader -x rdma:10.77.0.1:20001
}

test_a_selector_that_matches_nothing_is_quoted() {
  local selector
  for selector in rxe0:1:256 rxe0:9:0 nosuch0 fe80::1%eth1 10.77.0.2%eth0; do
    expect 2 "'$selector'" zapd -m reader -x "rdma:10.77.0.1:20001,dev=$selector"
    expect 2 "'$selector'" zapd -x "rdma:*:20001,dev=$selector" -x sock:127.0.0.1:0
  done
  expect 2 'rdma:?fe80::1%lo?:20001' zapd -m reader -x 'rdma:[fe80::1%lo]:20001'
  expect 2 'rdma:?fe80::9%eth0?:20001' zapd -x 'rdma:[fe80::9%eth0]:20001'
  expect 2 "'rxe0'" zapd -m reader -x 'rdma:[fe80::1%eth1]:20001,dev=rxe0'
  expect 2 'needs its zone' zapd -m reader -x 'rdma:[fe80::1]:20001'
  expect 2 'tos=256' zapd -m reader -x rdma:10.77.0.1:20001,tos=256
}

# The packets of the connection manager, which are datagrams, are left out.
expect_tos_both_ways() {
  local capture=$TMPDIR/capture host
  : >"$capture"
  tcpdump -i eth0 -Z root --immediate-mode -lnv 'ip and udp port 4791 and udp[8] < 32' &>"$capture" &
  afterwards kill $!
  eventually grep -q 'listening on' "$capture"
  write_to "$1"
  for host in 1 2; do
    eventually grep -Pzq "tos 0x6a[^\\n]*\\n *10\\.77\\.0\\.$host\\." "$capture"
  done
  expect 1 '' grep -P 'tos (?!0x6a)' "$capture"
}

test_a_clients_tos_holds_both_ways() {
  serve zapd -x 'rdma:*:20001'
  expect_tos_both_ways rdma:10.77.0.1:20001,tos=106
}

test_a_listeners_tos_holds_both_ways() {
  serve zapd -x 'rdma:*:20001,tos=106'
  expect_tos_both_ways rdma:10.77.0.1:20001
}
