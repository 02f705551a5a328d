# shellcheck shell=bash disable=SC2154
# A client that is given one address of a wildcard listener finds the other rail by itself.

serve_for_rails() {
  serve zapd --size 256M -x 'sock:*:20000' -x 'rdma:*:20001'
  [[ -s $LAB_DIR/rails-file ]] || head -c 16M /dev/urandom >"$LAB_DIR/rails-file"
}

has_sent_on() { (($(packets_sent "$1") > $2)); }

# both_carry PACKETS COMMAND...: each of this host's devices sends at least that many meanwhile.
both_carry() {
  local first second
  first=$(packets_sent rxe0) second=$(packets_sent rxe1)
  "${@:2}"
  echo "rxe0 sent $(($(packets_sent rxe0) - first)) packets, and rxe1 $(($(packets_sent rxe1) - second))"
  has_sent_on rxe0 $((first + $1)) && has_sent_on rxe1 $((second + $1))
}

test_both_rails_carry_one_transfer_unless_a_device_is_named() {
  local file=$LAB_DIR/rails-file
  serve_for_rails
  expect 0 '16777216 bytes' zapctl write default "$file" -x sock:10.77.0.1:20000
  through rxe1 expect 0 '16777216 bytes' zapctl verify default "$file" -x rdma:10.77.1.1:20001,dev=rxe1
  through rxe0 expect 0 '' zapctl ls -x rdma:10.77.0.1:20001
  limit_rates
  both_carry 500 expect 0 '16777216 bytes' zapctl write default "$file" --offset 16M -x rdma:10.77.0.1:20001
  expect 0 '16777216 bytes' zapctl verify default "$file" --offset 16M -x rdma:10.77.0.1:20001
  expect 0 'the rail rdma:10.77.1.1:20001,dev=10.77.1.2 has carried [1-9]' \
    zapctl doctor -x rdma:10.77.0.1:20001
}

writer_said() { [[ $(<"$TMPDIR/writer") == *$1* ]]; }
feed() { head -c "$1" "$LAB_DIR/rails-file" | tee -a "$TMPDIR/expected" >&"$input"; }
feed_until() { feed 8M && pause 1 && "$@"; }
all_packets() { echo $(($(packets_sent rxe0) + $(packets_sent rxe1))); }
has_sent_more_than() { (($(all_packets) > $1)); }

# The input comes through a pipe, so that the one write lasts until the rail is back.
write_through_outage() {
  local address=$1 where=$2 pipe=$TMPDIR/rails-pipe input writer before job
  rm -f "$pipe" "$TMPDIR/expected"
  mkfifo "$pipe"
  zapctl write default -x "$address" <"$pipe" &>"$TMPDIR/writer" &
  writer=$!
  afterwards quietly kill -KILL $writer
  exec {input}>"$pipe"
  eventually feed_until has_sent_on rxe1 $(($(packets_sent rxe1) + 300))
  before=$(all_packets)
  feed 16M &
  job=$!
  eventually has_sent_more_than $((before + 100))
  $where ip link set eth1 down
  wait $job
  eventually feed_until writer_said 'a rail is left out' || { cat "$TMPDIR/writer" && false; }

  $where renew_rail1 & # A device can go only once the writer has tried to use it again.
  job=$!
  eventually feed_until writer_said 'is back' || { cat "$TMPDIR/writer" && false; }
  wait $job
  eventually feed_until has_sent_on rxe1 $(($(packets_sent rxe1) + 100))
  exec {input}>&-
  wait $writer || { cat "$TMPDIR/writer" && false; }
  cat "$TMPDIR/writer"
  expect 0 'bytes' zapctl verify default "$TMPDIR/expected" -x sock:10.77.0.1:20000
}

outage_at_each_end() {
  local where
  afterwards on_both renew_rail1
  for where in '' on_host1; do
    serve_for_rails
    write_through_outage "$1" "$where"
  done
}

test_a_side_rail_goes_down_at_either_end_and_is_taken_back() {
  outage_at_each_end rdma:10.77.0.1:20001
}

test_the_lead_rail_goes_down_at_either_end_and_is_taken_back() {
  outage_at_each_end rdma:10.77.1.1:20001
}
