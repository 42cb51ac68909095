#!/bin/bash
# A search that chooses each trial from the last ones. Each trial is a step, and waits in costep until it has room.
#SBATCH --nodes=2 --ntasks-per-node=4 --time=5

python3 optimise.py
