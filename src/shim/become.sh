# shellcheck shell=bash

# Becomes a program, which gets the variables that this bash was given and not what bash made of them.
# Its arguments: [NAME=VALUE | NAME]... -- PROGRAM [ARGUMENT]...    A NAME alone is removed.
# Under `bash -p`, exported functions, SHELLOPTS and BASH_ENV have no effect on bash itself.
_costep_become() {
  local _costep_word _costep_set=() _costep_unset=(-u _ -u SHLVL -u PWD -u OLDPWD)
  local _costep_touched='_|SHLVL|PWD|OLDPWD|SHELLOPTS|BASHOPTS|BASH|PS[1-4]|IFS|OPTIND|OPTERR|RANDOM|SECONDS|LINENO|PPID'
  while IFS= read -r -d '' _costep_word; do
    [[ ${_costep_word%%=*} == @($_costep_touched) ]] && _costep_set+=("$_costep_word")
  done </proc/self/environ
  while [[ $1 != -- ]]; do
    if [[ $1 == *=* ]]; then _costep_set+=("$1"); else _costep_unset+=(-u "$1"); fi
    shift
  done
  shift
  # env would take a program with "=" in its path for a variable.
  [[ $1 == *=* ]] && set -- /usr/bin/nice -n 0 "$@"
  exec /usr/bin/env "${_costep_unset[@]}" -- "${_costep_set[@]}" "$@"
}

# Reads the parent's arguments into $_costep_words, and those of its variables that are named into $_costep_variables.
read_parents_bytes() {
  local LC_ALL=C _costep_word
  while IFS= read -r -d '' _costep_word; do _costep_words+=("$_costep_word"); done <"/proc/$PPID/cmdline"
  while IFS= read -r -d '' _costep_word; do
    [[ " $* " == *" ${_costep_word%%=*} "* ]] && _costep_variables+=("$_costep_word")
  done <"/proc/$PPID/environ"
}

# For a bash that goes on to start another. It has made its own of these, and hands on those that it was given.
keep_given_variables() {
  while IFS= read -r -d '' _costep_word; do
    [[ $_costep_word == @(PWD|OLDPWD|PS[1-4])=* ]] && export "${_costep_word?}"
  done </proc/self/environ
}
