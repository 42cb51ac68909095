#!/bin/bash
# A campaign that outlasts its job. Submit it once: the job requeues itself at each time limit, and survives
# pre-emption, until every step is done. `costep report` says how far it has got, and scancel ends it for good.
#SBATCH --nodes=1 --ntasks=4 --mem=4G --time=10
#SBATCH --requeue --open-mode=append --signal=B:USR1@60

# With exec, USR1 reaches costep. It passes the signal on, and a step that exits with 85 has saved its work.
exec costep run --requeue --stop-on USR1 --grace 45s --unfinished-code 85 \
  --each seed=1..8 -o 'logs/%x.out' --html campaign.html ./simulate {seed}
