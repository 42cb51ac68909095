# shellcheck shell=bash disable=SC2154 # set in the other worker*.sh files
# A lane runs one task at a time. Its tasks write to the pipes on descriptors 7 and 8, which its two relays read.

# Before 4.4, bash may give a task the exit code of an earlier one with its pid, unless a bare `wait` clears those.
w_keeps_codes=$((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] < 404))

# The loop calls no function for a task: bash copies a function's body at each call, and after a fork every
# page that this touches is a fault.
w_run_lane() {
  local w_setup='' w_pid w_code
  while IFS=' ' read -r -u 6 w_verb w_rest; do
    case $w_verb in
      pin) w_pin "$w_rest" ;;
      setup) w_setup=$w_rest ;;
      flush) w_flush "$w_rest" ;;
    esac
    [[ $w_verb == run ]] || continue
    {
      # The pipes have a writer now, so the relays may read them to their end.
      echo >>"/proc/$w_out/fd/6"
      echo >>"/proc/$w_err/fd/6"
      # Job control gives the task a process group. Left on, it would have `wait` take a suspended task for an ended one.
      set -m
      {
        trap - "${w_signals[@]}"
        w_now=$EPOCHREALTIME
        [[ $w_now ]] || read -r w_now _ </proc/uptime
        printf '\036%s up %s %s %s\n' "$w_mark" "$w_lane" "$BASHPID" "$w_now" >&3
        exec 3>&- 6>&- 7<&- 8<&-
        eval "$w_setup$w_rest"
      } &
      set +m
    } >>/proc/self/fd/7 2>>/proc/self/fd/8
    w_pid=$!
    wait "$w_pid"
    w_code=$?
    # As Slurm does at the end of a step.
    kill -KILL -- "-$w_pid"
    w_now=$EPOCHREALTIME
    [[ $w_now ]] || read -r w_now _ </proc/uptime
    printf '\036%s exit %s %s %s\n' "$w_mark" "$w_lane" "$w_code" "$w_now" >&3
    ((w_keeps_codes)) && wait
  done
}

# The lane is pinned and not each task, which would cost a process a task.
w_pin() {
  local w_self=$BASHPID
  "$w_taskset" -cp "$1" "$w_self"
  w_read_cpus
  w_report "pinned $w_lane $w_cpus"
}

# Marks the end of a task's output in a pipe that some other process keeps open.
w_flush() { printf %s "${1#* }" >>"/proc/self/fd/$((6 + ${1%% *}))"; }

w_enter() {
  builtin cd -- "$1" 2>/dev/null && return
  echo "costep: cannot enter the folder $1 on $SLURMD_NODENAME" >&2
  exit 1
}

w_make_folder_of() { [[ -d ${1%/*}/ ]] || "$w_mkdir" -p -- "${1%/*}"; }
