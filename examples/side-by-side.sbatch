#!/bin/bash
# Two programs of six ranks at the same time, every rank on a GPU of its own.
#SBATCH --nodes=3 --ntasks-per-node=4 --gres=gpu:4 --mem=8G --time=5

costep run -J a -n6 --gpus-per-task=1 ./solver a \
     --and -J b -n6 --gpus-per-task=1 ./solver b
