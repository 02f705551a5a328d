#!/usr/bin/env bash
# two_hosts.sh BUILD_FOLDER, in new network and process namespaces
# Prints the status of some commands from the daemon's own host, and from another.
set -eu
export PATH=$1:$PATH:/usr/sbin:/sbin ZAP_ADDR=sock:10.0.0.1:20000

unshare -n sleep 60 &
far=$!
until [[ $(readlink /proc/$far/ns/net) != "$(readlink /proc/self/ns/net)" ]]; do sleep 0.01; done
near() { "$@"; }
far() { nsenter -n -t $far "$@"; }
ip link set lo up
ip link add near type veth peer name far netns $far
for side in near:1 far:2; do
  ${side%:*} ip address add "10.0.0.${side#*:}/24" dev "${side%:*}"
  ${side%:*} ip link set "${side%:*}" up
done

zapd -x 'sock:*:20000' &
for _ in {1..500}; do
  ! far zapctl ls &>/dev/null || break
  sleep 0.1
done
report() { "$1" zapctl "${@:2}" && echo "$1 $2 0" || echo "$1 $2 $?"; }
report near create r --size 8
report far create other --size 8
report far rm r
report far write r <<<hello
