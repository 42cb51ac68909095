# shellcheck shell=bash disable=SC2034,SC2154,SC2013
# What goes around a step's shell text. launchers/shell-edits.ts says where.

# errexit would end the script before after_pipeline has seen why a writer died, so that applies pipefail in bash's place.
before_pipeline() {
  builtin set -- $?
  [[ -o errexit && -o pipefail ]] && builtin set +o pipefail && _costep_piping=$BASHPID
  builtin return "$1"
}

# For shell code in a pipeline whose own pipelines have no after_pipeline.
restore_pipefail() {
  [[ ${_costep_piping-} ]] && builtin set -o pipefail
}

# Gives the code that pipefail does, but passes over a writer that died of SIGPIPE.
after_pipeline() {
  builtin set -- "${PIPESTATUS[@]}"
  builtin local code=0
  [[ ${_costep_piping-} == "$BASHPID" ]] && builtin set -o pipefail && _costep_piping=
  while (($# > 1)); do
    (($1 && $1 != 141)) && code=$1
    builtin shift
  done
  [[ $1 == 0 && (-o pipefail || ${_costep_piping-}) ]] && builtin return "$code"
  builtin return "$1"
}

# A reader is the process of a `>(...)`. Each holds the pipe $COSTEP_READERS open for writing, so its end of file says
# that all have ended.
open_readers_pipe() {
  shopt -s lastpipe
  : | exec {_costep_readers}</proc/self/fd/0
  COSTEP_READERS=/proc/$$/fd/$_costep_readers
}

join_readers() {
  exec {_costep_readers}>"$COSTEP_READERS"
  builtin echo >&"$_costep_readers"
}

# The script goes on only once its reader has joined, since it might otherwise end first.
await_joining() {
  builtin read -r -t 10 <>"$COSTEP_READERS"
}

wait_for_readers() {
  until read -r -t "$pause" -u "$_costep_readers"; (($? == 1)); do
    find_holders
    end_found
    pause=$((++round))
  done
}

# A process that only finishes its input gets a moment to end by itself.
end_jobs() {
  for pause in 0.2 1 0; do
    find_processes
    ((${#found[@]})) || break
    if [[ $pause != 0.2 ]]; then
      end_found
    fi
    PATH=/usr/bin:/bin:$PATH sleep "$pause"
  done
}

end_found() {
  if ((${#found[@]})) && kill -s "$signal" "${found[@]}"; then
    [[ $signal == TERM ]] && echo 'costep: ended what the command left running with &' >&"$_costep_err"
    signal=KILL
  fi
}

# All that the script started.
find_processes() {
  found=()
  for p in $(PATH=/usr/bin:/bin:$PATH grep -lsaxzF "COSTEP_READERS=$COSTEP_READERS" /proc/[0-9]*/environ); do
    p=${p//[!0-9]/}
    found[p]=$p
  done
}

# What the script left running may hold a reader's input open, as after `exec > >(tee log); monitor &`.
find_holders() {
  find_processes
  others=("${found[@]}") inputs=() found=()
  for i in "${!others[@]}"; do
    for fd in /proc/"${others[i]}"/fd/*; do
      [[ $fd -ef $COSTEP_READERS ]] && inputs+=("${fd%/*}/0") && unset 'others[i]'
    done
  done
  for p in "${others[@]}"; do
    for fd in /proc/"$p"/fd/[1-9]*; do
      for input in "${inputs[@]}"; do [[ -p $input && $fd -ef $input ]] && found[p]=$p; done
    done
  done
}
