#!/bin/bash
# Stands for a worker's srun, and runs nothing. Its first tasks last until the last node's lanes are all in use,
# and the others end at once.
[[ $1 == --version ]] && exec echo slurm 24.11.0
[[ $* =~ --nodelist=n([0-9]+) ]] && node=${BASH_REMATCH[1]}
read -r size
read -r -N "$size" script
[[ $script =~ w_mark=([0-9a-f]+) ]] && mark=$'\036'${BASH_REMATCH[1]}
held=()

report() { printf "$mark %s\n" "$@" >&2; }

finish() {
  report "exit $1 0 $EPOCHREALTIME 0 0"
  printf "$mark closed $1 %s ''\n" 1 2
}

report "fact cpus 0-$((FAKE_LANES - 1))" "fact online 0-$((FAKE_LANES - 1))" "fact SLURM_STEP_ID $node" \
  "ready $EPOCHREALTIME $EPOCHREALTIME"
while read -r -d ';' verb lane size && read -r -N "$size" rest; do
  case $verb in
    pin) report "pinned $lane $rest" ;;
    check) report "alive $rest 0" ;;
    sync) report "synced $rest" ;;
    run)
      report "up $lane $$ $EPOCHREALTIME"
      held+=("$lane")
      ((node == FAKE_NODES && ${#held[@]} == FAKE_LANES)) && : >full
      ;;
  esac
  [[ -e full ]] || continue
  for lane in "${held[@]}"; do finish "$lane"; done
  held=()
done
