#!/bin/bash
# Two PyTorch trials at once, each with six ranks and a rendezvous of its own. Activate your Python environment first.
#SBATCH --nodes=3 --ntasks-per-node=4 --gres=gpu:4 --mem=8G --time=10

costep run --each lr=0.1,0.01 --torch -N3 -n6 --gpus-per-task=1 python train.py --lr {lr}
