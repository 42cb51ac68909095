#!/bin/bash -p
# Open MPI 5 reads Debian's "slurm-wlm 24.11.5" as release 0 and refuses to start. It finds this srun first.
PATH=${PATH/"${0%/*}:"/}
[[ $1 == --version ]] || exec srun "$@"
said=$(srun --version) && echo "${said/#slurm-wlm/slurm}"
