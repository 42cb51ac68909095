# shellcheck shell=bash disable=SC2154,SC2034 # costep joins the worker*.sh files, this one last
# The worker of packed steps: the one process of a Slurm step, which takes a line at a time from costep and
# passes it to a lane. src/launchers/packed/protocol.ts describes the lines and the replies.
# It runs on bash 4.2 and writes no file. Every name starts with w_, to keep clear of what the user exports.

w_signals=(HUP INT QUIT TERM USR1 USR2 ALRM CONT)

w_main() {
  local w_verb w_lane w_rest
  # Slurm sends a job's signals to every process of every step. They are meant for the tasks.
  trap '' "${w_signals[@]}"
  # A prolog may have set it, and `read` would give up after that long.
  unset TMOUT
  w_find_tools
  w_start_guard
  # Descriptor 3 carries reports, 4 holds the token for writing output, and 5 is the guard's.
  exec 3>&2 2>/dev/null 4<> <(:)
  printf x >&4
  w_greet
  while IFS=' ' read -r w_verb w_lane w_rest; do
    case $w_verb in
      open) w_open_lane ;;
      more) w_tell "${w_relays[w_lane * 2 + w_rest]}" ;;
      signal) w_signal_tasks "$w_lane" "$w_rest" ;;
      check) w_check "$w_lane" ;;
      *) w_tell "${w_lanes[w_lane]}" "$w_verb $w_rest" ;;
    esac
  done
  w_leave 0
}

w_report() { printf '\036%s %s\n' "$w_mark" "$1" >&3; }

# Lanes and relays read descriptor 6. It is reached through /proc, since one descriptor for each of them would run out.
w_tell() {
  if ! [[ -p /proc/$1/fd/6 ]] || ! printf '%s\n' "$2" >>"/proc/$1/fd/6"; then w_lost; fi
}

w_lost() {
  w_report lost
  w_leave 1
}

w_leave() {
  w_kill_all
  exit "$1"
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
  exec 5> >(
    exec >/dev/null 2>&1
    set -m
    {
      read -r
      w_kill_all
    } <&0 &
  )
}

w_open_lane() {
  local w_out w_err
  exec 7< <(:) 8< <(:)
  exec 6<> <(:)
  w_relay 1 <&7 5>&- 7<&- 8<&- &
  w_out=$!
  exec 6<> <(:)
  w_relay 2 <&8 5>&- 7<&- 8<&- &
  w_err=$!
  exec 6<> <(:)
  w_run_lane </dev/null >/dev/null 4>&- 5>&- &
  w_lanes[w_lane]=$!
  w_relays[w_lane * 2 + 1]=$w_out
  w_relays[w_lane * 2 + 2]=$w_err
  exec 6>&- 7<&- 8<&-
}

# Answers only while every lane and relay lives.
w_check() {
  local w_pid
  for w_pid in "${w_lanes[@]}" "${w_relays[@]}"; do [[ -p /proc/$w_pid/fd/6 ]] || w_lost; done
  w_count_memory_kills
  w_report "alive $1 $w_memory_kills"
}

w_main
