# shellcheck shell=bash
# Becomes a program, which gets the variables that this bash was given and not those that bash made of them.
# Usage: _costep_become [NAME=VALUE | NAME]... -- PROGRAM [ARGUMENT]...    A NAME alone is removed.
# Under `bash -p`, exported functions, SHELLOPTS and BASH_ENV have no effect on bash itself.
_costep_become() {
  local _costep_word _costep_set=() _costep_unset=(-u _ -u SHLVL -u PWD -u OLDPWD)
  while IFS= read -r -d '' _costep_word; do
    case ${_costep_word%%=*} in
      BASH_FUNC_*) ;;
      _ | SHLVL | PWD | OLDPWD | SHELLOPTS | BASH* | PS[1-4] | IFS | OPTIND | OPTERR | RANDOM | SECONDS | LINENO | PPID)
        _costep_set+=("$_costep_word")
        ;;
    esac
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
