# shellcheck shell=bash disable=SC2154,SC2206,SC2030,SC2031 # the variables come from gpu/, and from the probe's shell
# The questions that costep puts to a node about its GPUs.

# Sets $tool to the first program in $tools that suits the node's GPUs.
choose_gpu_tool() {
  find_devices
  echo "devices $devices"
  for name in $variables; do [[ ${!name} ]] && echo "$name ${!name}"; done
  tool=
  for name in $tools; do
    [[ $name == nvidia-smi && $devices == ,[1-9][0-9][0-9]* ]] && continue
    program=$(PATH=$users_path type -P "$name") && tool=$name && break
  done
  echo "tool $tool"
  status=0
}

# Prints the answer to the arguments in $words under the tag $name. A tool that has hung once is asked no more.
ask_gpu_tool() {
  said=
  ((status == 137)) || { said=$(timeout -s KILL "$patience" "$program" "${words[@]}" 2>&1); status=$?; }
  echo "status $status"
  printf '%s\n' "$name ${said//$'\n'/$'\n'$name }"
}

# Describes each process that $said names, in nvidia-smi's words or amd-smi's.
describe_gpu_users() {
  printf '%s\n' "$said" | grep -oE '(^GPU-[^,]*,|"pid":) *[0-9]+' | while read -r line; do
    pid=${line##*[!0-9]}
    describe_process
  done
}

# Prints the claim and the user of the process $pid, the signals that it ignores and catches, and its ancestors.
# Behind `env -i` only an ancestor has the claim.
describe_process() {
  p=$pid claim='' line_of_descent='' signals=''
  while ((p > 1)) && read -r line <"/proc/$p/stat"; do
    fields=(${line##*) })
    signals=${signals:-${fields[30]}\|${fields[31]}}
    line_of_descent+=,$p
    while [[ ! $claim ]] && IFS= read -r -d '' line; do
      [[ $line == COSTEP_CLAIM=* ]] && claim=${line#*=}
    done <"/proc/$p/environ"
    p=${fields[1]}
  done 2>/dev/null
  owner=$USER
  [[ $owner && -O /proc/$pid ]] || owner=$(stat -c %U "/proc/$pid" 2>/dev/null)
  echo "process $pid|$claim|$owner|${signals:-0|0}|$line_of_descent"
}

# The CPU time that this question has taken.
report_cost() {
  read -r line <"/proc/$BASHPID/stat"
  echo "cost $line"
}

# The CPUs that the job may use, those of each core and of each NUMA node, and those near each GPU.
describe_layout() {
  while read -r name list; do [[ $name == Cpus_allowed_list: ]] && echo "cpus $list"; done </proc/self/status
  for p in /sys/devices/system/cpu/cpu[0-9]*/topology/thread_siblings_list; do
    read -r list <"$p" && [[ $list == *[,-]* ]] && echo "siblings $list"
  done 2>/dev/null
  for p in /sys/devices/system/node/node[0-9]*/cpulist; do read -r list <"$p" && echo "numa $list"; done 2>/dev/null
  find_devices
  echo "devices $devices"
  echo "visible ${CUDA_VISIBLE_DEVICES:-$ROCR_VISIBLE_DEVICES}"
  for p in /proc/driver/nvidia/gpus/*; do
    read -r list <"/sys/bus/pci/devices/${p##*/}/local_cpulist" || continue
    line=$(<"$p/information")
    [[ $line =~ Minor:[[:space:]]*([0-9]+) ]] && echo "near nvidia${BASH_REMATCH[1]} $list"
    [[ $line =~ GPU-[0-9a-f-]+ ]] && echo "near ${BASH_REMATCH[0]} $list"
  done 2>/dev/null
  for p in /sys/class/drm/renderD*; do read -r list <"$p/device/local_cpulist" && echo "near ${p##*/} $list"; done 2>/dev/null
}
