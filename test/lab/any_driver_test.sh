# shellcheck shell=bash
# These run on Soft-RoCE, and again on Soft-iWARP.

test_the_main_job_passes_over_ipv4_and_ipv6() {
  local address
  for address in 10.77.0.1 '[fd77:1::1]'; do
    serve zapd -x 'sock:*:20000' -x 'rdma:*:20001'
    write_to "rdma:$address:20001"
    verify_at "sock:$address:20000"
    verify_at "rdma:$address:20001"
  done
  expect 0 '6 s of silence*No fault found' zapctl doctor --thorough -x rdma:10.77.0.1:20001 --timeout 4s
}

bytes_on_rail1() {
  local counters=/sys/class/net/eth1/statistics
  echo $(($(<$counters/tx_bytes) + $(<$counters/rx_bytes)))
}

rail1_has_carried() { (($(bytes_on_rail1) > $1)); }

test_a_client_writes_over_the_rail_that_it_has_learned() {
  local file=$TMPDIR/file before
  head -c 12M /dev/urandom >"$file"
  serve zapd -x 'sock:*:20000' -x 'rdma:*:20001' --size 12M
  limit_rates
  before=$(bytes_on_rail1)
  expect 0 '12582912 bytes' zapctl write default "$file" -x rdma:10.77.0.1:20001
  rail1_has_carried $((before + 2 ** 20))
  expect 0 '12582912 bytes' zapctl verify default "$file" -x sock:10.77.0.1:20000
}

on_host2() { "$@"; }

# across_outage COMMAND FILE HOST: the link goes down on that host while zapctl is at work on the
# start of the file, and only then does it get the rest, which is more than it reads ahead.
across_outage() {
  local before client gate=$TMPDIR/gate
  before=$(bytes_on_rail1)
  : >"$gate"
  { head -c 2M "$2" && eventually test ! -e "$gate" && tail -c +$((2 * 2 ** 20 + 1)) "$2"; } |
    timeout 40 zapctl "$1" default /dev/fd/0 -x rdma:10.77.1.1:20001,dev=10.77.1.2 \
      -x rdma:10.77.0.1:20001,dev=10.77.0.2 --timeout 4s &>"$TMPDIR/said" &
  client=$!
  eventually rail1_has_carried $((before + 2 ** 19)) || { cat "$TMPDIR/said" && false; }
  "on_$3" ip link set eth1 down
  rm "$gate"
  wait $client || { cat "$TMPDIR/said" && false; }
  expect 0 'connected again, to rdma:10.77.0.1:20001*8388608 bytes' cat "$TMPDIR/said"
  "on_$3" renew_rail1
}

test_a_write_and_a_verify_finish_over_the_second_link_when_either_end_of_the_first_goes_down() {
  local file=$TMPDIR/file host
  afterwards on_both renew_rail1
  serve zapd -x 'rdma:*:20001' --size 8M --timeout 4s
  for host in host2 host1; do
    head -c 8M /dev/urandom >"$file"
    across_outage write "$file" $host
    across_outage verify "$file" $host
  done
}

has_stuck_bytes() { ss -Htn dst 10.77.1.1:20005 | awk '$3 > 1000 {found = 1} END {exit !found}'; }
has_sent_all() { [[ -z $(ss -Htn exclude time-wait dst 10.77.1.1:20005) ]]; }

# open_writer FILE ADDRESS OTHER_ADDRESS: starts a writer of the region "default", whose process goes
# in $writer and whose input stays open as descriptor 3. It returns once FILE has been written.
open_writer() {
  local input
  input=$(mktemp -u)
  mkfifo "$input"
  zapctl write default -x "$2" <"$input" &
  writer=$!
  afterwards quietly kill -KILL "$writer"
  exec 3>"$input"
  cat "$1" >&3
  eventually quietly zapctl verify default "$1" -x "$3"
}

# The newer writes come over the other link. Only Soft-iWARP has a socket in which bytes can stick.
test_a_killed_writers_bytes_do_not_land_after_a_newer_write() {
  local old=$TMPDIR/old new=$TMPDIR/new other=sock:10.77.0.1:20000 writer
  head -c 1M /dev/urandom >"$old"
  head -c 1M /dev/urandom >"$new"
  serve zapd -x $other -x 'rdma:*:20005' --size 64M --timeout 10s
  open_writer "$old" rdma:10.77.1.1:20005,dev=10.77.1.2 $other

  kill -STOP "$writer"
  if [[ $LAB_DRIVER == siw ]]; then
    expect 1 "10.77.1.2*Soft-iWARP must be a raw region's only writer" zapctl write default "$new" -x $other
  else
    expect 0 '' zapctl write default "$new" -x $other
  fi
  expect 0 '10.77.1.2' zapctl status --json -x $other # a writer that is only stopped is kept
  kill -CONT "$writer"

  tc qdisc add dev eth1 root netem loss 100%
  afterwards quietly tc qdisc del dev eth1 root
  cat "$old" >&3
  exec 3>&-
  [[ $LAB_DRIVER != siw ]] || eventually has_stuck_bytes
  kill -KILL "$writer"
  quietly wait "$writer" || true
  expect 0 '' zapctl write default "$new" --offset 1M -x $other
  tc qdisc del dev eth1 root
  eventually has_sent_all
  expect 0 '' zapctl verify default "$new" --offset 1M -x $other
}

# The earlier writer has the region open, so no wait at its opening could protect its later bytes.
test_a_client_on_soft_iwarp_does_not_write_beside_another_writer() {
  local file=$TMPDIR/file rdma=rdma:10.77.1.1:20006 writer
  head -c 1M /dev/urandom >"$file"
  serve zapd -x sock:10.77.0.1:20000 -x 'rdma:*:20006' --size 4M
  open_writer "$file" sock:10.77.0.1:20000 $rdma
  if [[ $LAB_DRIVER == siw ]]; then
    expect 1 "Soft-iWARP must be a raw region's only writer" zapctl write default "$file" --offset 1M -x $rdma
    expect 4 'without the right to write' zapd -m writer -x $rdma
  else
    expect 0 '' zapctl write default "$file" --offset 1M -x $rdma
  fi
  exec 3>&-
  wait "$writer"
  expect 0 '' zapctl write default "$file" --offset 2M -x $rdma
}
