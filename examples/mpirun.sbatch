#!/bin/bash
# Two MPI programs through mpirun, their ranks dealt round the nodes. Load your MPI module first.
#SBATCH --nodes=3 --ntasks-per-node=4 --gres=gpu:4 --mem=8G --time=5

mpicc -o count count.c || exit

costep run --each case=wet,dry --launcher mpirun -m cyclic -n6 --gpus-per-task=1 ./count {case}
