#!/bin/bash
# Eight small runs on two GPUs, as many at a time as their free memory allows.
#SBATCH --nodes=1 --ntasks=8 --gres=gpu:2 --mem=8G --time=5

costep run --each seed=1..8 --gpu-mem 6G --stagger 0.2s --stall 5m --on-stall kill --retries 1 ./solver seed-{seed}
