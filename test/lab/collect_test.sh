# shellcheck shell=bash
# Host 1 collects over rdma from a producer on host 2. Questions go to it over the other link.

pulls() { zapctl pull p -x sock:10.77.0.1:20000 --timeout 20s; }
has_collected() { [[ $(zapctl read p -x sock:10.77.0.1:20000 2>&1) == "$1" ]]; }
is_stale() { [[ $(zapctl stat p -x sock:10.77.0.1:20000) == *'stale: true'* ]]; }

test_collection_goes_on_while_the_producer_is_stopped_and_resumes_after_a_link_flap() {
  local file=$TMPDIR/value producer sent
  serve zapd -x 'sock:*:20000' -x 'rdma:*:20001' --timeout 4s
  echo one >"$file"
  zapctl publish p "$file" --every 100ms -x rdma:10.77.1.1:20001,dev=rxe1 --timeout 4s 2>"$TMPDIR/said" &
  producer=$!
  afterwards quietly wait $producer
  afterwards quietly kill -KILL $producer
  eventually has_collected one

  kill -STOP $producer
  sent=$(packets_sent rxe1)
  pause 6 # past the timeouts
  (($(packets_sent rxe1) > sent + 20))
  [[ $(pulls) == 'generation 1: 4 bytes' ]]
  has_collected one
  kill -CONT $producer

  # A flap that the connection outlives, and then one that ends it.
  afterwards renew_rail1
  tc qdisc add dev eth1 root netem loss 100%
  echo two >"$file.new" && mv "$file.new" "$file"
  eventually is_stale
  tc qdisc del dev eth1 root
  eventually has_collected two

  ip link set eth1 down
  echo three >"$file.new" && mv "$file.new" "$file"
  eventually grep -q 'is DOWN; connecting again' "$TMPDIR/said"
  eventually is_stale
  renew_rail1
  eventually has_collected three
}
