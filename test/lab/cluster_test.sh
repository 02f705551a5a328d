# shellcheck shell=bash
# Each host is a member of one cluster, whose etcd runs on host 2. Both also listen on sock.

has_members() { [[ $(zapctl stat "$1" -x sock:10.77.0.2:20000) == *"members: $2"$'\n'* ]]; }

test_replicas_and_shards_travel_over_rdma_and_outlast_the_primary() {
  local etcd=http://10.77.0.2:2379 entry=sock:10.77.0.2:20000 file=$TMPDIR/value member sent
  etcd --data-dir "$TMPDIR/etcd" --listen-client-urls $etcd --advertise-client-urls $etcd \
    --unsafe-no-fsync 2>"$TMPDIR/etcd.log" &
  afterwards quietly wait $!
  afterwards quietly kill -KILL $!
  for member in a b; do
    echo "cluster: {etcd: '$etcd', member: $member, lease: 1m}" >"$LAB_DIR/$member.yaml"
  done
  eventually grep -q 'ready to serve client requests' "$TMPDIR/etcd.log"
  serve zapd -c "$LAB_DIR/a.yaml" -x 'sock:*:20000' -x 'rdma:*:20001' --log-level debug
  zapd -c "$LAB_DIR/b.yaml" -x 'sock:*:20000' -x 'rdma:*:20001' 2>"$TMPDIR/b.log" &
  afterwards quietly wait $!
  afterwards quietly kill -KILL $!
  eventually grep -q 'listening on rdma' "$TMPDIR/b.log"
  head -c 2000000 /dev/urandom >"$file"

  zapctl create v --size 2MiB --versioned --replicas 2 -x $entry
  has_members v a,b
  sent=$(on_host1 packets_sent rxe0)
  zapctl write v "$file" -x $entry
  server_said "connected to the member 'b' at rdma:"
  (($(on_host1 packets_sent rxe0) > sent + 2000000 / 4096))

  zapctl create wide --size 2MiB --shards 2 -x $entry
  zapctl write wide "$file" -x $entry
  zapctl verify wide "$file" -x $entry

  on_host1 stop_server
  zapctl verify v "$file" -x $entry
  has_members v b
}
