#!/bin/bash
# One step for each row of a table, each with its own ranks and time limit. Add rows, and submit it again.
#SBATCH --nodes=3 --ntasks-per-node=4 --mem=8G --time=20

costep run --resume --table cases.csv -n {ranks} -t {minutes} -o 'logs/%x.out' ./solver mesh-{mesh}
costep report --csv > results.csv
