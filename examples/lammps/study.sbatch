#!/bin/bash
# A LAMMPS study with no helper script: a folder and an input file for each row of cases.csv, and a table of results.
# It needs lmp on PATH. Add rows or edit in.lammps, and submit it again: only what has changed runs.
#SBATCH --nodes=1 --ntasks-per-node=4 --mem=4G --time=2:00:00

# How srun starts MPI ranks. Many sites set this for you, and `srun --mpi=list` shows the choices.
export SLURM_MPI_TYPE=${SLURM_MPI_TYPE:-pmix}

costep run --resume --table cases.csv -n {ranks} --mkdir -D 'runs/{name}' --template in.lammps -o log \
    --result 'energy=^Final energy: (\S+)' --retries 2 --retry-growth 2 -t 1h  lmp -in in.lammps
costep report --sort energy
costep report --result 'pressure=^Final pressure: (\S+)' --html study.html
