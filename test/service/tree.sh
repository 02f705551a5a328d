#!/usr/bin/env bash
# tree.sh BUILD_FOLDER WORK_FOLDER
# Two producers and a middle daemon on one host, and the top daemon on another.
# shellcheck source=test/service/hosts.sh
source "$(dirname "$0")/hosts.sh"
cd "$2"
top=sock:10.0.0.1:20000 middle=sock:10.0.0.2:20000

start_middle() {
  nsenter -n -t $far_host zapd -x $middle &
  middle_pid=$!
}

say() { for node in a b; do echo "$node $1" >new && mv new $node; done; }
top_has() { [[ $(zapctl read "rack/$1" -x $top) == "$1 $2" ]]; }
top_says() { [[ $(zapctl stat "rack/$1" -x $top) == *"stale: $2"* ]]; }

# top_shows TEXT STALE
top_shows() {
  for node in a b; do
    eventually top_has $node "$1"
    eventually top_says $node "$2"
  done
  echo "$1, stale: $2"
}

echo "collect: {from: '$middle', region: '*', as: 'rack/*', every: 100ms}" >top.yaml
zapd -x $top -c top.yaml &
start_middle
eventually far zapctl ls -x $middle
say first
for node in a b; do
  far zapctl publish $node $node --every 100ms -x $middle &
done
top_shows first false

far ip link set far down
say apart
top_shows first true
sleep 3 # past the collector's timeout, so that it has to connect again
far ip link set far up
top_shows apart false

kill -KILL $middle_pid
top_shows apart true
say "$(printf 'long%.0s' {1..3000})"
start_middle
eventually top_has a "$(printf 'long%.0s' {1..3000})"
say restarted
top_shows restarted false
