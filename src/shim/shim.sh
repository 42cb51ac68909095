# shellcheck shell=bash
# The body of the srun, mpirun and mpiexec that costep writes. $_costep_tool is that name, the array _costep_command
# starts costep, $_costep_verb is its command, and $_costep_variable is for it alone.
# shellcheck disable=SC2154
_costep_real_tool() {
  local _costep_folder _costep_rest=$PATH:
  while [[ $_costep_rest ]]; do
    _costep_folder=${_costep_rest%%:*} _costep_rest=${_costep_rest#*:}
    _costep_real=${_costep_folder:-.}/$_costep_tool
    [[ $_costep_folder != */costep-shim-* && -f $_costep_real && -x $_costep_real ]] && return
  done
  echo "costep: $_costep_tool is not on PATH, but for the shim. Load its module." >&2
  exit 127
}

for _costep_file in "${_costep_command[@]}"; do
  [[ -r $_costep_file ]] && continue
  read -r _costep_host </proc/sys/kernel/hostname
  echo "costep: $_costep_file is not on $_costep_host, so this line goes to plain $_costep_tool. Install costep where all nodes see it." >&2
  _costep_real_tool
  _costep_become "_=$_costep_real" ${COSTEP_CALLS:+SLURM_OVERLAP=1} -- "$_costep_real" "$@"
done

# Node.js raises this limit as it starts, and srun and mpirun would hand the raised one to the ranks.
_costep_become "COSTEP_OPEN_FILES=$(ulimit -Sn)" ${_costep_variable:+"$_costep_variable"} -- "${_costep_command[@]}" "$_costep_verb" "$@"
