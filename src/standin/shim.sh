# shellcheck shell=bash
# The body of the srun that `costep shim` writes. The array _costep_command starts costep.
# shellcheck disable=SC2154
_costep_real_srun() {
  local _costep_folder _costep_rest=$PATH:
  while [[ $_costep_rest ]]; do
    _costep_folder=${_costep_rest%%:*} _costep_rest=${_costep_rest#*:}
    _costep_srun=${_costep_folder:-.}/srun
    [[ $_costep_folder != */costep-shim-* && -f $_costep_srun && -x $_costep_srun ]] && return
  done
  echo 'costep: srun is not on PATH, but for the shim. Load the module of Slurm.' >&2
  exit 127
}

for _costep_file in "${_costep_command[@]}"; do
  [[ -r $_costep_file ]] && continue
  echo "costep: $_costep_file is not on $HOSTNAME, so this line goes to plain srun. Run costep shim here." >&2
  _costep_real_srun
  _costep_become "_=$_costep_srun" -- "$_costep_srun" "$@"
done

# Node.js raises this limit as it starts, and srun would hand the raised one to the ranks.
_costep_become "COSTEP_OPEN_FILES=$(ulimit -Sn)" -- "${_costep_command[@]}" srun "$@"
