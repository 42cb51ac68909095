#!/bin/bash
# A cohort in three stages. The reads are made up, and those of S5 are cut short, so that one sample fails and the
# last stage gathers the rest. Further arguments go to costep run: sbatch cohort.sbatch --skip trim-S5
#SBATCH --nodes=2 --ntasks-per-node=2 --mem=2G --time=10

costep run --resume -f cohort.yaml "$@"
code=$?
costep report --columns name,group,state,kept,gc,error
exit $code
