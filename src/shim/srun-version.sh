#!/bin/bash -p
# Open MPI 5 reads Debian's "slurm-wlm 24.11.5" as release 0 and refuses to start. It finds this srun first.
[[ $1 == --version ]] && echo "slurm $COSTEP_SLURM_VERSION" && exit
PATH=${PATH/"${0%/*}:"/}
exec srun "$@"
