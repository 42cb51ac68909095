#!/bin/bash
# Submit this as often as you like. The jobs share the steps, and each step runs in one of them.
#SBATCH --nodes=1 --ntasks=4 --mem=1G --time=10

exec costep run --resume -f darts.yaml "$@"
