#!/bin/bash
# A script written for srun. Without the shim, its two steps run one after the other.
#SBATCH --nodes=3 --ntasks-per-node=4 --gres=gpu:4 --mem=8G --time=5

eval "$(costep shim)"

srun -n6 -c1 --gpus-per-task=1 ./solver a &
srun -n6 -c1 --gpus-per-task=1 ./solver b &
wait

costep verify --expect overlap
