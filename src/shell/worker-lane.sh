# shellcheck shell=bash disable=SC2154,SC2034 # shared with the other worker*.sh files
# A lane runs one task at a time. Its tasks write to the pipes on descriptors 7 and 8, which its two relays read.

# The loop calls no function for a task: bash copies a function's body at each call, and after a fork every
# page that this touches is a fault.
w_run_lane() {
  local w_setup w_pid w_code w_user w_system w_left w_memory w_memory_kills
  while IFS=' ' read -r -u 6 -d ';' w_verb w_size && read -r -u 6 -N "$w_size" w_rest; do
    case $w_verb in
      setup) w_setup=$w_rest ;;
      pin) w_pin "$w_rest" ;;
      end) w_mark_end "$w_rest" ;;
    esac
    [[ $w_verb == run ]] || continue
    [[ $w_memory_file ]] && read -r -d '' w_memory <"$w_memory_file"
    {
      # The pipes have a writer now, so the relays may read them to their end.
      echo >&4
      echo >&5
      # Job control gives the task a process group. Left on, it would have `wait` take a suspended task for an ended one.
      set -m
      (
        trap - "${w_signals[@]}" CONT PIPE
        w_now=$EPOCHREALTIME
        [[ $w_now ]] || read -r w_now _ </proc/uptime
        printf '\036%s up %s %s %s\n' "$w_mark" "$w_lane" "$BASHPID" "$w_now" >&3
        exec 3>&- 4>&- 5>&- 6>&- 7<&- 8<&- 9<&-
        eval "$w_rest"
      ) &
      set +m
    } >>/proc/self/fd/7 2>>/proc/self/fd/8
    w_pid=$!
    wait "$w_pid"
    w_code=$?
    w_now=$EPOCHREALTIME
    [[ $w_now ]] || read -r w_now _ </proc/uptime
    w_left=0 w_memory_kills=
    ((w_code == 137)) && w_count_memory_kills "$w_memory"
    kill -0 -- "-$w_pid" && w_end_leftovers
    # The CPU time of all the lane's tasks so far.
    IFS=' ' read -r _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ w_user w_system _ </proc/self/stat
    printf '\036%s exit %s %s %s %s %s %s\n' \
      "$w_mark" "$w_lane" "$w_code" "$w_now" $((w_user + w_system)) "$w_left" "$w_memory_kills" >&3
  done
}

# The rest of the task's process group gets 0.2 s to end by itself, as `> >(tee log)` does.
w_end_leftovers() {
  local LC_ALL=C w_round w_parents=() w_groups=()
  for ((w_round = 0; w_round < 20; w_round++)); do
    read -r -u 9 -t 0.01 _
    kill -0 -- "-$w_pid" || return
  done
  # A process that has ended stays in its group until init collects it, which in a container may be never.
  w_read_processes
  [[ " ${w_groups[*]} " == *" $w_pid "* ]] && w_left=1
  kill -s "$w_leftover_signal" -- "-$w_pid"
}

# The lane is pinned and not each task, which would cost a process a task.
w_pin() {
  local w_self=$BASHPID
  "$w_taskset" -cp "$1" "$w_self"
  w_read_cpus
  w_report "pinned $w_lane $w_cpus"
}

# Marks the end of a task's output in a pipe that some other process keeps open.
w_mark_end() { printf '%s\0' "$w_end_mark" >>"/proc/self/fd/$((6 + $1))"; }

# As chdir(2) does it, and so with no trace in OLDPWD.
w_enter() {
  local OLDPWD
  cd -P -- "$1" 2>/dev/null && return
  echo "costep: cannot enter the folder $1${SLURMD_NODENAME:+ on $SLURMD_NODENAME}" >&2
  exit 1
}

# Sets w_program if `exec` would start this program just as `bash -c` does. It gives a script an absolute path as $0,
# and would run one that has no `#!` in the worker's own bash.
w_find_program() {
  w_program=$1
  [[ $1 == */* ]] || { hash "$1" && w_program=${BASH_CMDS[$1]}; } || return
  [[ -f $w_program && -x $w_program ]] || return
  read -r -N 4 w_rest <"$w_program" && [[ $w_rest == ?ELF || ($w_rest == '#!'* && $w_program == /*) ]]
} 2>/dev/null

w_make_folder_of() { [[ -d ${1%/*}/ ]] || "$w_mkdir" -p -- "${1%/*}"; }
