# shellcheck shell=bash
# Completion for zapctl. Commands and options come from its --help, and regions from the daemon.

# Bash splits a word at each : and =, so this joins them again, into `words`. The last is the one
# being completed.
_zapctl_words() {
  local rest=${COMP_LINE:0:COMP_POINT} part
  words=()
  for part in "${COMP_WORDS[@]:0:COMP_CWORD+1}"; do
    [[ ${#words[@]} -gt 0 && $rest != [[:space:]]* ]] || words+=("")
    rest=${rest#"${rest%%[![:space:]]*}"}
    words[-1]+=${rest:0:${#part}}
    rest=${rest:${#part}}
  done
  for part in "${!words[@]}"; do
    words[part]=${words[part]//[\"\'\\]/}
  done
}

# Offers each line of its input that goes on from `current`. Nothing in a line is ever expanded.
_zapctl_offer() {
  local line
  while IFS= read -r line; do
    [[ ${line//[\"\'\\]/} != "$current"* ]] && continue
    [[ $current != *[:=]* ]] || line=${line#"${current%"${current##*[:=]}"}"}
    [[ ${COMP_WORDS[COMP_CWORD]} == [\"\']* ]] || printf -v line %q "$line"
    COMPREPLY+=("$line")
  done
}

_zapctl() {
  local words current help word index operands=0 connection=()
  _zapctl_words
  current=${words[-1]}
  COMPREPLY=()
  if ((${#words[@]} == 2)); then
    _zapctl_offer < <("$1" --help | sed -n '/^Subcommands:/,$s/^  \([a-z]*\) .*/\1/p')
    return
  fi

  help=$("$1" "${words[1]}" --help 2>/dev/null) || return
  help=${help//Excludes:/excludes:} # in capitals, it would pass for a value
  for ((index = 2; index < ${#words[@]} - 1; index++)); do
    word=${words[index]}
    if [[ $word != -* ]]; then
      ((++operands))
    elif [[ $help =~ [\ ,]"$word"(,--[a-z]+)?\ ([A-Z][^[:space:]]*) ]]; then # it takes a value
      if ((++index == ${#words[@]} - 1)); then
        case ${BASH_REMATCH[2]} in
          FILE) compopt -o default 2>/dev/null ;;
          *\{*) _zapctl_offer < <(tr , '\n' <<<"${BASH_REMATCH[2]#*\{}" | tr -d '}') ;;
        esac
        return 0
      fi
      [[ ! $word =~ ^(-x|--address|--identity|--key-file)$ ]] || connection+=("$word" "${words[index]}")
    fi
  done

  if [[ $current == -* ]]; then
    _zapctl_offer < <(grep -E '^ +-' <<<"$help" | awk '{print $1}' | tr , '\n')
  elif [[ $operands == 0 && $help == *REGION* ]]; then
    [[ ${words[1]} == create ]] ||
      _zapctl_offer < <("$1" ls --names --timeout 1s "${connection[@]}" 2>/dev/null)
  else
    compopt -o default 2>/dev/null
  fi
  return 0
}

complete -F _zapctl zapctl
