# shellcheck shell=bash disable=SC2154
# Writes $samples, for report.awk. Its lines have tabs between these:
#   row     TITLE REFERENCE TARGET BYTES
#   rate    TITLE CONTENDER ROUND OPERATIONS_A_SECOND [CPU_US_FOR_EACH]
#   figure  TITLE VALUE
#   counts  TITLE OPERATIONS WORK_REQUESTS DOORBELLS COMPLETIONS COPIES

record() { (IFS=$'\t' && echo "$*") >>"$samples"; }

# row TITLE REFERENCE TARGET [BYTES]: starts a row, and fails if that is not wanted. Its ratio is to
# the fastest contender that REFERENCE matches. With BYTES, its rates are shown in bytes.
row() {
  title=$1
  [[ $title =~ $pattern ]] && record row "$1" "$2" "$3" "${4:-0}"
}

# measure COMMAND...: sets `numbers` to what it prints. One that is not installed prints nothing, and
# leaves the file left-out.
measure() {
  rm -f "$work/left-out"
  "$@" >"$work/numbers"
  read -ra numbers <"$work/numbers" || true
  if [[ ! -e $work/left-out && ! ${numbers[0]:-} =~ ^[0-9] ]]; then
    echo "compare: '$*' gave no result" >&2
    exit 1
  fi
}

# try CONTENDER COMMAND...
try() {
  measure "${@:2}"
  ((${#numbers[@]} == 0)) || record rate "$title" "$1" "$round" "${numbers[@]}"
}

# figure TITLE COMMAND...
figure() {
  [[ $1 =~ $pattern ]] || return 0
  measure "${@:2}"
  ((${#numbers[@]} == 0)) || record figure "$1" "${numbers[0]}"
}

# field KEY: a number from the last JSON result.
field() { grep -oP "\"$1\":\K[0-9.e+-]+" "$work/result"; }

# bench_numbers CPU_NS_OF_THE_SERVER
bench_numbers() {
  awk -v server="$1" -v rate="$(field ops_per_s)" -v ops="$(field ops)" \
    -v client="$(field cpu_s)" 'BEGIN { print rate, (client * 1e6 + server / 1e3) / ops }'
}
