#!/bin/sh
# Open MPI 5 reads Debian's "slurm-wlm 24.11.5" as release 0 and refuses to start. It finds this srun first.
[ "$1" = --version ] && exec echo "slurm $COSTEP_SLURM_VERSION"
PATH=$(echo "$PATH" | sed "s|${0%/*}:||")
exec srun "$@"
