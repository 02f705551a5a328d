#!/usr/bin/env bash
# Prints the status of some commands from an open daemon's own host, and from another.
# shellcheck source=test/service/hosts.sh
source "$(dirname "$0")/hosts.sh"
export ZAP_ADDR=sock:10.0.0.1:20000

zapd -x 'sock:*:20000' --open &
export XDG_CONFIG_HOME=/nonexistent # so no client has the automatic key
eventually far zapctl ls
report() { "$1" zapctl "${@:2}" && echo "$1 $2 0" || echo "$1 $2 $?"; }
report near create r --size 8
report far create other --size 8
report far rm r
report far write r <<<hello
