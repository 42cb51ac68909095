# shellcheck shell=bash disable=SC2154,SC2034 # costep joins the worker*.sh files, this one last
# The worker of packed steps: the one task of a Slurm step, or without Slurm a child of costep. It takes costep's
# commands and passes each to a lane. src/launchers/packed/protocol.ts describes the commands and the replies.
# It runs on bash 4.4 and writes no file. `bash -p` keeps the user's functions out, and every name starts with w_
# to keep clear of the user's variables.

# Those that Slurm is asked to send to a job's steps. They are meant for the tasks.
w_signals=(HUP INT QUIT TERM USR1 USR2 ALRM URG XCPU)

w_main() {
  local w_server
  # An older bash cannot give the tasks back the signals that the worker ignores.
  if ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] < 404)); then
    echo "--pack needs bash 4.4 or later, and /bin/bash is $BASH_VERSION there" >&2
    exit 1
  fi
  trap '' "${w_signals[@]}" CONT PIPE
  # A prolog may have set it, and `read` would give up after that long.
  unset TMOUT
  w_find_tools
  w_start_guard
  # Descriptor 3 carries reports, 4 holds the token for long writes, 5 is the guard's, and 9 never has input.
  exec 3>&2 2>/dev/null
  w_new_pipe '4<>'
  w_new_pipe '9<>'
  w_serve <&0 5>&- &
  w_server=$!
  w_report_signals first
  while kill -0 "$w_server"; do wait "$w_server"; done
  wait "$w_server"
  w_leave $?
}

w_serve() {
  local w_verb w_lane w_size w_rest w_watcher
  printf x >&4
  w_new_pipe '6<>'
  w_watch_signals </dev/null >/dev/null &
  w_watcher=$!
  exec 6>&-
  w_find_memory_file
  w_greet
  # With -N bash reads the rest in one go, and otherwise a byte at a time.
  while IFS=' ' read -r -d ';' w_verb w_lane w_size && read -r -N "$w_size" w_rest; do
    case $w_verb in
      run | setup | pin | end) w_tell "${w_lanes[w_lane]}" "$w_verb $w_size;$w_rest" ;;
      open) if [[ $w_in_slurm ]]; then w_open_lane; else w_open_bare_lane; fi ;;
      more) w_tell "${w_relays[w_lane * 2 + w_rest]}" $'\n' ;;
      sync) w_tell "$w_watcher" "$w_rest"$'\n' ;;
      check) w_check "$w_rest" ;;
      signal) w_signal_tasks "${w_rest%% *}" "${w_rest#* }" ;;
      sweep) w_sweep "$w_rest" ;;
      leave) exit 0 ;;
    esac
  done
  exit 1
}

# $1 is the start of a redirection. `<( )` would not do: bash keeps its process on a list that lanes inherit, and once
# the node's pids have wrapped round, `wait` gives -1 for the task that gets that pid. Waiting for it can hang.
w_new_pipe() {
  shopt -s lastpipe
  : | eval "exec $1 /proc/self/fd/0"
  shopt -u lastpipe
}

w_report() { printf '\036%s %s\n' "$w_mark" "$1" >&3; }

# Each process of a lane reads descriptor 6. It is reached through /proc, since one descriptor for each would run out.
w_tell() {
  if ! [[ -p /proc/$1/fd/6 ]] || ! printf %s "$2" >>"/proc/$1/fd/6"; then w_lost; fi
}

w_lost() {
  w_report lost
  exit 1
}

w_leave() {
  trap '' "${w_signals[@]}"
  (($1)) && [[ ! $w_in_slurm ]] && w_terminate_tasks
  w_kill_all
  exit "$1"
}

w_report_signals() {
  local w_signal
  # shellcheck disable=SC2064 # expanded now
  for w_signal in "${w_signals[@]}"; do trap "w_report 'signalled $w_signal $1'" "$w_signal"; done
}

# Slurm signals either all of a step's processes, or under proctrack/cgroup only the first. This one tells which.
# It answers `sync` only after it has reported the signals that it got before.
w_watch_signals() {
  w_report_signals all
  while read -r -u 6; do w_report "synced $REPLY"; done
}

# A job's PATH may hold anything, or nothing.
w_find_tools() {
  local PATH=/usr/bin:/bin:$PATH w_tool
  for w_tool in date dd grep mkdir; do
    hash "$w_tool" || exit 127
    printf -v "w_$w_tool" %s "${BASH_CMDS[$w_tool]}"
  done
  hash taskset 2>/dev/null
  w_taskset=${BASH_CMDS[taskset]:-:}
}

# Without cgroups Slurm loses sight of a killed worker's tasks. The guard is neither the worker's child nor in its
# process group, so it lives on, sees its input close, and ends them.
w_start_guard() {
  w_new_pipe '5<>'
  (
    set -m
    {
      read -r
      w_kill_all
    } </proc/self/fd/5 5>&- &
  ) >/dev/null 2>&1
}

w_open_lane() {
  local w_out w_err w_flusher
  w_new_pipe '7<'
  w_new_pipe '8<'
  w_new_pipe '5<>'
  w_run_flusher </dev/null >/dev/null 6<&5 4>&- 5>&- &
  w_flusher=$!
  w_new_pipe '6<>'
  w_relay 1 <&7 7<&- 8<&- &
  w_out=$!
  w_new_pipe '6<>'
  w_relay 2 <&8 7<&- 8<&- &
  w_err=$!
  w_new_pipe '6<>'
  w_run_lane </dev/null >/dev/null 4<>"/proc/$w_out/fd/6" 5<>"/proc/$w_err/fd/6" &
  w_lanes[w_lane]=$!
  w_flushers[w_lane]=$w_flusher
  w_relays[w_lane * 2 + 1]=$w_out
  w_relays[w_lane * 2 + 2]=$w_err
  exec 5>&- 6>&- 7<&- 8<&-
}

# Without Slurm its tasks write to costep's own pipes, so it has no relays.
w_open_bare_lane() {
  w_new_pipe '6<>'
  w_run_lane </dev/null >/dev/null 4>&1 5>&1 7>&1 8>&1 &
  w_lanes[w_lane]=$!
  exec 6>&-
}

# Answers only while every process of every lane lives.
w_check() {
  local w_pid w_memory
  for w_pid in "$w_watcher" "${w_lanes[@]}" "${w_relays[@]}" "${w_flushers[@]}"; do
    [[ -p /proc/$w_pid/fd/6 ]] || w_lost
  done
  [[ $w_memory_file ]] && read -r -d '' w_memory <"$w_memory_file"
  w_count_memory_kills "$w_memory"
  w_report "alive $1 ${w_memory_kills:-0}"
}

w_main
