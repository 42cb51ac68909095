# shellcheck shell=bash disable=SC2154 # set in the other worker*.sh files
# Finds and signals the processes of tasks, also those that have left their task's process group.

# $2 lists tasks as PID:CLAIM, with no PID once the first process has ended. Each process gets the signal once.
w_signal_tasks() {
  local w_task w_pid w_marks=() w_leaders=() w_found=() w_groups=()
  for w_task in $2; do
    w_marks+=(-e "COSTEP_CLAIM=${w_task#*:}")
    w_pid=${w_task%:*}
    [[ $w_pid ]] && w_leaders[w_pid]=-$w_pid && w_found[w_pid]=1
  done
  w_find_processes "${w_marks[@]}"
  for w_pid in "${!w_found[@]}"; do [[ ${w_leaders[w_groups[w_pid]]} ]] && unset "w_found[$w_pid]"; done
  kill -s "$1" -- "${w_leaders[@]}" "${!w_found[@]}"
}

# Goes round again for what was forked meanwhile.
w_kill_all() {
  local w_round w_found w_groups w_pid
  for w_round in 1 2 3; do
    w_found=()
    w_find_processes -e "COSTEP_WORKER=$COSTEP_WORKER"
    unset "w_found[$$]" "w_found[$BASHPID]"
    # The guard is spared, since Slurm may kill the worker half way through.
    for w_pid in "${!w_found[@]}"; do [[ /proc/$w_pid/fd/0 -ef /proc/self/fd/5 ]] && unset "w_found[$w_pid]"; done
    ((${#w_found[@]} && w_round)) || break
    kill -KILL "${!w_found[@]}"
  done
}

# Adds to w_found all that have one of these variables, and all whose parent or group leader is in it.
w_find_processes() {
  local LC_ALL=C w_path w_stat w_fields w_pid w_parents=() w_marked=() w_count=-1
  for w_path in $("$w_grep" -lsaxzF "$@" /proc/[0-9]*/environ); do w_marked[${w_path//[!0-9]/}]=1; done
  ((${#w_marked[@]} + ${#w_found[@]})) || return
  for w_path in /proc/[0-9]*; do
    [[ -O $w_path ]] || continue
    read -r w_stat <"$w_path/stat" || continue
    # The state, parent and group follow the name, which has at most 15 bytes but may hold anything.
    w_stat=${w_stat:0:60}
    # shellcheck disable=SC2206 # split on purpose
    w_fields=(${w_stat##*) })
    [[ ${w_fields[0]} == [A-Yt] && ${w_fields[3]} ]] || continue
    w_pid=${w_path#/proc/}
    w_parents[w_pid]=${w_fields[1]}
    w_groups[w_pid]=${w_fields[2]}
  done
  while ((${#w_found[@]} != w_count)); do
    w_count=${#w_found[@]}
    for w_pid in "${!w_parents[@]}"; do
      [[ ${w_marked[w_pid]}${w_found[w_parents[w_pid]]}${w_found[w_groups[w_pid]]} ]] && w_found[w_pid]=1
    done
  done
}
