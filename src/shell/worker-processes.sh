# shellcheck shell=bash disable=SC2154 # set in the other worker*.sh files
# Finds and signals the processes of tasks, also those that have left their task's process group.

# $2 lists tasks as PID:CLAIM, with no PID once the first process has ended. Each process gets the signal once.
# A word with no claim is a target for `kill` as it stands.
w_signal_tasks() {
  local w_task w_pid w_marks=() w_targets=() w_leaders=() w_found=() w_groups=()
  for w_task in $2; do
    [[ $w_task != *:* ]] && w_targets+=("$w_task") && continue
    w_marks+=(-e "COSTEP_CLAIM=${w_task#*:}")
    w_pid=${w_task%:*}
    [[ $w_pid ]] && w_leaders[w_pid]=-$w_pid && w_found[w_pid]=1
  done
  ((${#w_marks[@]})) && w_find_processes "${w_marks[@]}"
  for w_pid in "${!w_found[@]}"; do [[ ${w_leaders[w_groups[w_pid]]} ]] && unset "w_found[$w_pid]"; done
  kill -s "$1" -- "${w_targets[@]}" "${w_leaders[@]}" "${!w_found[@]}"
}

# Kills what the ended tasks with these claims left running, and reports their names. "all" only reports, for a worker
# that is about to leave and kill everything.
w_sweep() {
  local LC_ALL=C w_claim w_line w_files w_marks=() w_found=() w_groups=()
  for w_claim in $1; do w_marks+=(-e "COSTEP_CLAIM=$w_claim"); done
  [[ $1 == all ]] && w_marks=(-e "COSTEP_WORKER=$COSTEP_WORKER")
  w_files=$("$w_grep" -lsaxzF "${w_marks[@]}" /proc/[0-9]*/environ)
  [[ $w_files ]] || return
  # shellcheck disable=SC2086 # split on purpose
  "$w_grep" -hsaz ^COSTEP_STEP= $w_files | while IFS= read -r -d '' w_line; do
    # The worker's own processes have the name of the step that costep runs in, if it does.
    [[ ${w_line#*=} == "$COSTEP_STEP" ]] || printf '\036%s left %q\n' "$w_mark" "${w_line#*=}" >&3
  done
  [[ $1 == all ]] && return
  w_find_processes "${w_marks[@]}"
  kill -KILL "${!w_found[@]}"
}

# Without Slurm, the tasks of a costep that has died get SIGTERM and a few seconds, as the reaper gives unpacked steps.
w_terminate_tasks() {
  local LC_ALL=C w_round w_pid w_found=() w_groups=() w_targets=()
  w_find_others
  for w_pid in "${!w_found[@]}"; do ((w_groups[w_pid] == w_pid)) && w_targets+=("-$w_pid"); done
  kill -TERM -- "${w_targets[@]}"
  for ((w_round = 0; w_round < 50; w_round++)); do
    kill -0 -- "${w_targets[@]}" || break
    read -r -u 9 -t 0.1
  done
}

# Goes round again for what was forked meanwhile.
w_kill_all() {
  local w_round w_found w_groups
  for w_round in 1 2 3; do
    w_found=()
    w_find_others
    ((${#w_found[@]} && w_round)) || break
    kill -KILL "${!w_found[@]}"
  done
}

# The guard is spared, since Slurm may kill the worker half way through.
w_find_others() {
  local w_pid
  w_find_processes -e "COSTEP_WORKER=$COSTEP_WORKER"
  unset "w_found[$$]" "w_found[$BASHPID]"
  for w_pid in "${!w_found[@]}"; do [[ /proc/$w_pid/fd/0 -ef /proc/self/fd/5 ]] && unset "w_found[$w_pid]"; done
}

# Adds to w_found all that have one of these variables, and all whose parent or group leader is in it.
w_find_processes() {
  local LC_ALL=C w_path w_pid w_parents=() w_marked=() w_count=-1
  for w_path in $("$w_grep" -lsaxzF "$@" /proc/[0-9]*/environ); do w_marked[${w_path//[!0-9]/}]=1; done
  ((${#w_marked[@]} + ${#w_found[@]})) || return
  w_read_processes
  while ((${#w_found[@]} != w_count)); do
    w_count=${#w_found[@]}
    for w_pid in "${!w_parents[@]}"; do
      [[ ${w_marked[w_pid]}${w_found[w_parents[w_pid]]}${w_found[w_groups[w_pid]]} ]] && w_found[w_pid]=1
    done
  done
}

# Fills w_parents and w_groups for the user's processes that have not ended.
w_read_processes() {
  local w_path w_stat w_fields w_pid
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
}
