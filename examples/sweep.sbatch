#!/bin/bash
# Five trials on two GPUs. One diverges, so look at it and cancel it, from this folder on a login node:
#   costep logs -f train-1
#   costep cancel train-1
# Should the job end early, submit it again: it runs neither the finished trials nor the cancelled one.
#SBATCH --nodes=1 --ntasks=2 --gres=gpu:2 --mem=8G --time=10

exec costep run --resume --each lr=1,0.3,0.1,0.03,0.01 --gpus-per-task=1 -o 'logs/%x.out' ./train {lr}
