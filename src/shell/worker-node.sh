# shellcheck shell=bash disable=SC2154,SC2034 # shared with the other worker*.sh files
# What a worker can tell of its node.

w_greet() {
  local w_path w_line w_name w_devices
  w_read_cpus
  w_report "fact cpus $w_cpus"
  read -r w_line </sys/devices/system/cpu/online && w_report "fact online $w_line"
  for w_path in /sys/devices/system/cpu/cpu[0-9]*/topology/thread_siblings_list; do
    read -r w_line <"$w_path" && [[ $w_line == *[,-]* ]] && w_report "fact siblings $w_line"
  done
  read -r w_line </proc/sys/kernel/hostname && w_report "fact hostname $w_line"
  [[ $BASH_ENV ]] && w_report "fact BASH_ENV set"
  w_find_gpus
  w_report "fact devices $w_devices"
  for w_name in "${w_asked[@]}"; do [[ ${!w_name+set} ]] && w_report "fact $w_name ${!w_name}"; done
  w_line=$("$w_date" +%s.%N)
  # Before bash 5 the time of day costs a process, so lanes tell the time since boot. The greeting has both.
  w_now=$EPOCHREALTIME
  [[ $w_now ]] || read -r w_now _ </proc/uptime
  w_report "ready $w_line $w_now"
}

# The file that counts this step's processes that the kernel has killed for lack of memory, under either version of
# cgroups. Without Slurm the cgroup is not the worker's alone.
w_find_memory_file() {
  local w_controllers w_path w_file
  w_memory_file=
  [[ $w_in_slurm ]] || return
  while IFS=: read -r _ w_controllers w_path; do
    case ,$w_controllers, in
      ,,) w_file=/sys/fs/cgroup$w_path/memory.events ;;
      *,memory,*) w_file=/sys/fs/cgroup/memory$w_path/memory.oom_control ;;
      *) continue ;;
    esac
    [[ -r $w_file ]] && w_memory_file=$w_file
  done </proc/self/cgroup
}

# Sets w_memory_kills from that file's text.
w_count_memory_kills() {
  w_memory_kills=
  [[ $1 =~ oom_kill\ ([0-9]+) ]] && w_memory_kills=${BASH_REMATCH[1]}
}
