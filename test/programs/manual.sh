#!/usr/bin/env bash
# manual.sh BUILD_FOLDER
# Checks the manual against the programs. Its pages use fixed ports, so run this in new network and
# process namespaces, as under: unshare -rnp --kill-child --mount-proc
#
# It runs the fenced blocks of README.md and docs/getting-started.md, each page in one shell:
#   sh        Each line is a command, which must succeed.
#   console   A command starts with "$ ", and the lines below are all that it prints, with "..." for
#             any text. It must fail if those start with "Error:", and otherwise succeed. After one
#             that ends in "&", they are awaited, and what it prints later is ignored.
#   yaml      Is saved under the name in its first line, a comment.
set -euo pipefail
export PATH=$PATH:/usr/sbin:/sbin LC_ALL=C

readonly kWholeSeconds=240 kStartSeconds=30
# Commands that build, install or need RDMA.
readonly kNotRun='^(scripts/(build|demo|install-packages|test)|sudo|make|cc|c\+\+)( |$)|rdma:'

if [[ $# != 1 || ! -x $1/zapd ]]; then
  echo "usage: manual.sh BUILD_FOLDER" >&2
  exit 2
fi
if [[ ! -v MANUAL_IS_TIMED ]]; then
  MANUAL_IS_TIMED=1 exec timeout --verbose --kill-after 5 $kWholeSeconds "$BASH" "$0" "$1"
fi
if [[ -n $(ip -oneline link show up) ]]; then
  echo "manual.sh: run it under: unshare -rnp --kill-child --mount-proc" >&2
  exit 2
fi
ip link set lo up
unset "${!ZAP_@}"

build=$(cd "$1" && pwd)
cd "$(dirname "$0")/../.."
source=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export XDG_CONFIG_HOME=$work

# In a file, so that those of subshells count.
fault() { echo "$*" | tee -a "$work/faults" >&2; }

prose_of() { awk '/^ *```/ { fenced = !fenced } !fenced' "$1"; }

anchors_of() {
  prose_of "$1" | sed -n 's/^##* //p' | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\n-'
}

check_links() {
  local page link file
  for page in README.md CHANGELOG.md docs/*.md; do
    for link in $(prose_of "$page" | grep -oP '\]\(\K(?![a-z]+:)[^) ]+'); do
      file=$(dirname "$page")/${link%%#*}
      [[ $link != '#'* ]] || file=$page
      if [[ ! -e $file ]]; then
        fault "$page: the link $link leads nowhere"
      elif [[ $link == *'#'* ]] && ! grep -qxF -- "${link#*#}" <<<"$(anchors_of "$file")"; then
        fault "$page: the link $link names no heading"
      fi
    done
  done
}

check_functions() {
  local named functions name
  named=$(sed -sn '/^\.SH NAME/,/\\- /p' man/*.3)
  functions=$(grep -oP '^ *\Kzap_\w+(?=;)' libzap/libzap.map)
  for name in $functions; do
    grep -qw "$name" <<<"$named" || fault "man/: $name is under no page's NAME"
  done
}

# What is public at the top of a C++ header or in its classes, outside the namespace detail.
check_cxx() {
  local names name
  names=$(awk '/^namespace .*detail/ { hidden = 1 } /^}  \/\/ namespace .*detail/ { hidden = 0 }
    /^ (private|protected):/ { closed = 1 } /^( public:|};)/ { closed = 0 } !hidden && !closed' include/zap/cxx/*.hpp |
    grep -oP '^(enum class|class|struct) \K\w+|^  (?![ /])[^(=]*[\w>&*] (?<!operator )\K[a-z_]+(?=\()' | sort -u)
  for name in $names; do
    grep -qw "$name" man/zap.hpp.7 || fault "man/zap.hpp.7: $name is missing"
  done
}

declare -A flags_seen

# check_flags PAGE PROGRAM [COMMAND]
check_flags() {
  local text flags flag
  text=$(sed 's/\\-/-/g; s/\\f[BIRP]//g' "$1")
  flags=$("$build/$2" "${@:3}" --help | grep -oP '^  \K-[-\w,]+')
  for flag in ${flags//,/ }; do
    [[ -v flags_seen[$1$flag] ]] || grep -qP -- "(?<![-\w])$flag(?![-\w])" <<<"$text" ||
      fault "$1: $flag of '${*:2}' is missing"
    flags_seen[$1$flag]=1
  done
}

check_programs() {
  local entries commands name
  check_flags man/zapd.8 zapd
  check_flags man/zapctl.1 zapctl
  entries=$(sed -n '/^\.SS/p; /^\.TP/{n;p}' man/zapctl.1 | sed 's/\\-\\-[a-z\\-]*//g')
  commands=$("$build/zapctl" --help | sed -n '/^Subcommands:/,/^$/p' | grep -oP '^  \K[a-z]\S*')
  for name in $commands; do
    grep -qw -- "$name" <<<"$entries" || fault "man/zapctl.1: the command $name has no entry"
    check_flags man/zapctl.1 zapctl "$name"
  done
}

# shows FILE TEXT: whether that is all that the file has. A "..." stays within its line.
shows() {
  local pattern
  # shellcheck disable=SC2001 # an expansion cannot refer to its match before bash 5.2
  pattern=$(sed 's/[][\.|(){}?+*^$]/\\&/g; s/\\\.\\\.\\\./[^[:cntrl:]]*/g' <<<"$2")
  [[ $(<"$1") =~ ^$pattern$ ]]
}

# try PLACE COMMAND [OUTPUT]: runs it in this shell, which it ends if the page is wrong.
try() {
  local place=$1 command=$2 output status=0 deadline=$((SECONDS + kStartSeconds))
  if [[ $command =~ $kNotRun ]]; then
    [[ $command != scripts/* || -x $source/${command%% *} ]] || fault "$place: no such script"
    echo "$place: not run: $command"
    return
  fi
  echo "$place: $command"
  output=$(mktemp -p "$work")
  eval "$command" >"$output" 2>&1 </dev/null || status=$?
  while [[ $command == *'&' ]] && ((SECONDS < deadline)) && ! shows "$output" "${3-}"; do
    kill -0 $! 2>/dev/null || break
    sleep 0.05
  done
  ((++tried))
  if (($# == 3)) && ! shows "$output" "$3"; then
    fault "$place: '$command' printed"$'\n'"$(<"$output")"$'\n'"where the page shows"$'\n'"$3"
  elif [[ ${3-} == Error:* ]]; then
    ((status == 0)) || return 0
    fault "$place: '$command' should have failed"
  else
    ((status != 0)) || return 0
    fault "$place: '$command' exited with $status: $(<"$output")"
  fi
  exit 0
}

# It starts in a stand-in for a source tree that has been built, as the real one may be read-only.
follow_page() (
  local page=$1 lines line number=0 block='' pending=() shown='' file='' tried=0
  mapfile -t lines <"$page"
  cd "$(mktemp -d -p "$work")"
  mkdir build
  ln -s "$build" build/release
  export TMPDIR=$PWD
  trap 'jobs -p | xargs -r kill 2>/dev/null || true; wait' EXIT

  for line in "${lines[@]}"; do
    ((++number))
    if ((${#pending[@]} > 0)) && [[ $line == '$ '* || $line == '```' ]]; then
      try "${pending[@]}" "$shown"
      pending=() shown=''
    fi
    case $block:$line in
      *:'```'*) block=${line#'```'} file='' ;;
      sh:?*) try "$page:$number" "$line" ;;
      console:'$ '*) pending=("$page:$number" "${line#'$ '}") ;;
      console:*) shown+=${shown:+$'\n'}$line ;;
      yaml:*) echo "$line" >>"${file:=${line#'# '}}" ;;
    esac
  done
  ((tried > 0)) || fault "$page: it has no command to run"
)

check_links
check_functions
check_cxx
check_programs
follow_page README.md
follow_page docs/getting-started.md
[[ ! -e $work/faults ]]
