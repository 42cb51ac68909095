# shellcheck shell=bash disable=SC2034,SC2154 # the variables come from rank.ts

# Sets $_costep_program to the file that Slurm would run for $1. One that cannot run ends the rank with Slurm's code.
find_program() {
  local _costep_rest _costep_folder
  _costep_program=$1
  if [[ $1 == .* ]]; then
    cd -P . && _costep_program=$PWD/$1
  elif [[ $1 != /* ]]; then
    _costep_rest=$PATH:
    while [[ $_costep_rest ]]; do
      _costep_folder=${_costep_rest%%:*} _costep_rest=${_costep_rest#*:}
      [[ $_costep_folder && -e $_costep_folder/$1 && ! -d $_costep_folder/$1 ]] && _costep_program=$_costep_folder/$1 && break
    done
  fi
  [[ -e $_costep_program ]] || { echo "costep: execve(): $_costep_program: No such file or directory" >&2; exit 2; }
  [[ -x $_costep_program && ! -d $_costep_program ]] || { echo "costep: execve(): $_costep_program: Permission denied" >&2; exit 13; }
  [[ $_costep_program == */* ]] || _costep_program=./$_costep_program
}
