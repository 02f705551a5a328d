# shellcheck shell=bash
# For a script whose argument is the build folder, in new network and process namespaces: a second
# host. `near` runs a command at 10.0.0.1, and `far` at 10.0.0.2.
set -eu
export PATH=$1:$PATH:/usr/sbin:/sbin

# eventually COMMAND...: tries it for a minute.
eventually() {
  local deadline=$((SECONDS + 60))
  until "$@" &>/dev/null; do
    ((SECONDS < deadline)) || { echo "gave up waiting for: $*" >&2 && return 1; }
    sleep 0.05
  done
}

unshare -n sleep 300 &
far_host=$!
is_apart() { [[ $(readlink /proc/$far_host/ns/net) != "$(readlink /proc/self/ns/net)" ]]; }
eventually is_apart
near() { "$@"; }
far() { nsenter -n -t $far_host "$@"; }

ip link add near type veth peer name far netns $far_host
for side in near:1 far:2; do
  ${side%:*} ip link set lo up
  ${side%:*} ip address add "10.0.0.${side#*:}/24" dev "${side%:*}"
  ${side%:*} ip link set "${side%:*}" up
done

# Frames go to an address that nobody has, so neither host is told of it.
cut() {
  near ip neighbour replace 10.0.0.2 lladdr 02:00:00:00:00:99 dev near
  far ip neighbour replace 10.0.0.1 lladdr 02:00:00:00:00:99 dev far
}

mend() {
  near ip neighbour delete 10.0.0.2 dev near
  far ip neighbour delete 10.0.0.1 dev far
}
