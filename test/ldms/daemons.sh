# shellcheck shell=bash disable=SC2154
# Four pairs of a sampler and an aggregator run side by side, one for each mix of the libraries.
# shellcheck source=test/ldms/common.sh
source test/ldms/common.sh

sets=50
pairs=(ours-ours ours-theirs theirs-ours theirs-theirs) # the sampler's library comes first
declare -A port pid cpu_ns last_update

# start_daemon PAIR sampler|aggregator
start_daemon() {
  local side=${1%-*} name=$1-$2
  [[ $2 == sampler ]] || side=${1#*-}
  command_on "$side" ldmsd
  "${command[@]}" -m 16M -x "sock:${port[$name]}:127.0.0.1" -c "$LAB_DIR/$name.conf" \
    &>>"$LAB_DIR/$name.log" &
  pid[$name]=$!
  eventually listening sock "${port[$name]}"
}

stop_daemon() {
  local name=$1-$2 used
  used=$(awk '{ sum += $1 } END { printf "%.0f", sum }' /proc/"${pid[$name]}"/task/*/schedstat)
  cpu_ns[$name]=$((${cpu_ns[$name]:-0} + used))
  kill "${pid[$name]}"
  wait "${pid[$name]}"
}

start_pair() {
  local phase=$2 # so that the pairs do not all wake at once
  port[$1-sampler]=$(free_port)
  sampler_configuration $sets >"$LAB_DIR/$1-sampler.conf"
  start_daemon "$1" sampler
  port[$1-aggregator]=$(free_port)
  cat >"$LAB_DIR/$1-aggregator.conf" <<CONFIGURATION
prdcr_add name=node host=127.0.0.1 port=${port[$1-sampler]} xprt=sock type=active reconnect=1000000
prdcr_start name=node
updtr_add name=all interval=100000 offset=$((5000 + phase * 12000))
updtr_prdcr_add name=all regex=.*
updtr_start name=all
CONFIGURATION
  start_daemon "$1" aggregator
}

# Every set is at the aggregator, and even the oldest is newer than all were at the last look.
has_new_values() {
  local times
  command_on "${1#*-}" ldms_ls
  mapfile -t times < <(timeout 20 "${command[@]}" -l -x sock -h 127.0.0.1 -p "${port[$1-aggregator]}" |
    sed -n 's/.*consistent, last update: \(.*\) [+-][0-9]* \[.*/\1/p' | date -f - +%s | sort -n)
  ((${#times[@]} == sets && times[0] > ${last_update[$1]:-0})) && last_update[$1]=${times[-1]}
}

watch_pairs() {
  local until=$((SECONDS + $1)) pair
  while ((SECONDS < until)); do
    pause 15
    for pair in "${pairs[@]}"; do eventually has_new_values "$pair"; done
  done
}

test_daemons_update_for_five_minutes_through_a_restart_on_no_more_cpu() {
  local pair role phase=0
  trap 'kill "${pid[@]}" 2>/dev/null' EXIT
  for pair in "${pairs[@]}"; do start_pair "$pair" $((phase++)); done
  watch_pairs 150
  for pair in "${pairs[@]}"; do
    stop_daemon "$pair" sampler
    start_daemon "$pair" sampler
  done
  watch_pairs 150
  for role in aggregator sampler; do
    for pair in "${pairs[@]}"; do
      stop_daemon "$pair" $role
      echo "CPU time of the $role in $pair: $((cpu_ns[$pair-$role] / 1000000)) ms"
    done
  done
  trap - EXIT
  for role in aggregator sampler; do
    ((cpu_ns[ours-ours-$role] <= cpu_ns[theirs-theirs-$role]))
  done
}
