#!/bin/bash
# Shows costep on this machine, with no Slurm. Run it with `npm run demo`.
set -euo pipefail
examples=$(cd "$(dirname "$0")" && pwd)
costep() { node "$examples/../bin/costep.cjs" "$@"; }
show() {
  printf '\n# %s\n$ %s\n' "$1" "$2"
  eval "$2"
}

folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
cp "$examples/solver" "$folder"
cd "$folder"
export COSTEP_LOCAL=true

show 'Two steps of six ranks, planned for three nodes with four GPUs each' \
  "costep plan --allocation 'n[1-3]' --node-cpus 4 --node-gpus 4 --each case=a,b -n6 --gpus-per-task=1 ./solver {case}"
show 'Two steps for real. Without Slurm this machine is the allocation, and -O lets them share a single CPU' \
  'costep run -J a -O ./solver a --and -J b -O ./solver b'
