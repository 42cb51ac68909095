# shellcheck shell=bash disable=SC2034,SC2154,SC2206
# What runs in front of each rank. launchers/wrapper.ts takes only the pieces that a step needs, and makes their
# variables local. A binding is GPUS:OWN_GPU:CORES, as launchers/bindings.ts describes.

own_binding() {
  binding=(${1//:/ })
}

# $slot is the rank's place in the plan.
binding_by_slot() {
  i=$((slot + 1))
  p=${!i}
  binding=(${p//:/ })
}

find_host() {
  host=$SLURMD_NODENAME
  [[ $host ]] || read -r host </proc/sys/kernel/hostname
}

# The file is read in one go: `read` would have the kernel write it anew for each line. The line is near its end.
find_cpus() {
  mapfile -t all </proc/self/status
  for ((i = ${#all[@]}; i--; )); do [[ ${all[i]} == Cpus_allowed_list:* ]] && cpus=${all[i]#*:?} && break; done
}

# Unless gres.conf says otherwise, Slurm sets every vendor's variable. ROCm applies ROCR_VISIBLE_DEVICES and then
# counts the others' entries among the GPUs that are left, so "1" in two of them leaves none.
keep_one_amd_variable() {
  if [[ $devices == ,[1-9][0-9][0-9]* ]]; then
    list=${ROCR_VISIBLE_DEVICES:-${HIP_VISIBLE_DEVICES:-$CUDA_VISIBLE_DEVICES}}
    [[ $list ]] && export ROCR_VISIBLE_DEVICES=$list
    unset CUDA_VISIBLE_DEVICES HIP_VISIBLE_DEVICES GPU_DEVICE_ORDINAL ZE_AFFINITY_MASK
  fi
}

devices_to_positions() {
  all=(${devices//,/ })
  list=
  for p in ${binding[0]//,/ }; do
    for i in "${!all[@]}"; do [[ d${all[i]} == "$p" ]] && p=$i; done
    list+=,$p
  done
  binding[0]=$list
}

# Narrows each of the variables named in $variables to the rank's own GPUs.
take_gpus() {
  found=
  for name in $variables; do
    [[ ${!name} ]] || continue
    list=${!name}
    all=(${list//,/ })
    list=
    found=1
    for p in ${binding[0]//,/ }; do
      [[ $p != d* && ${all[p]} ]] || { echo "costep: rank $COSTEP_RANK has no GPU $p in $name=${!name}" >&2; exit 1; }
      list+=,${all[p]}
    done
    export "$name=${list#,}"
    [[ $list == ,*,* ]] || export {APPTAINER,SINGULARITY}"ENV_$name=${list#,}"
  done
  [[ $found ]] || export CUDA_VISIBLE_DEVICES=${binding[0]#,}
}

# Where the step may use more cores than the job has, Slurm confines nothing and the cores are not known to be ours.
# Nor are they where the kernel's cores lack the threads that Slurm counts ($smt), as in some virtual machines.
take_cores() {
  list=${binding[2]#=}
  if [[ $list == */* ]]; then
    find_cpus
    all=()
    for p in ${cpus//,/ }; do
      for ((i = ${p%-*}; i <= ${p#*-}; i++)); do
        name=$i
        if [[ $smt ]]; then
          read -r name <"/sys/devices/system/cpu/cpu$i/topology/thread_siblings_list"
          [[ $name == *[,-]* ]] || list=0/0
        fi
        all[${name%%[,-]*}]+=,$i
      done
    done
    all=("${all[@]}")
    found=${list%/*}
    name=${list#*/}
    list=
    for p in ${name//,/ }; do
      ((${#all[@]} <= found && p < ${#all[@]})) || { list=; break; }
      list+=${all[p]}
    done
  fi
  [[ $list ]] && PATH=/usr/bin:/bin:$PATH taskset -cp "${list#,}" "$BASHPID" >/dev/null 2>&1
}

# Where a rank sees more GPUs than the $each that it counts for, its own follow from its place on the node.
find_own_gpu() {
  list=,$visible
  [[ $visible == '?' ]] && list=$devices
  list=${list//[^,]/}
  COSTEP_GPU=$((${#list} ? SLURM_LOCALID * each % ${#list} : 0))
}

# Has this node forget what it remembers of the paths in its arguments, where a folder comes before what it holds.
# To list a folder is enough on NFS. Elsewhere it takes mkdir, which goes to the server and fails on a listed name.
refresh_paths() {
  for name; do
    list=${name##*/}
    # The brackets make it a pattern, which bash matches against the folder's listing.
    # shellcheck disable=SC2043,SC2140
    for p in "${name%/*}/"["${list:0:1}"]"${list:1}"; do
      # A name that has gone is looked up again by a link, which cannot succeed.
      [[ $p != "$name" && -e $name ]] && PATH=/usr/bin:/bin:$PATH link "$name" "$name"
      [[ $p == "$name" && ! -d $name ]] || continue
      PATH=/usr/bin:/bin:$PATH mkdir -- "$name" && PATH=/usr/bin:/bin:$PATH rmdir -- "$name"
    done
  done 2>/dev/null
}

# After the bindings comes a word NODE:RANKS for each slot. $i is the position of this rank's.
find_torch_node() {
  p=${!i}
  export NODE_RANK=${p%:*} LOCAL_WORLD_SIZE=${p#*:}
}

# Were another program listening on the port, the other ranks would join its group.
check_torch_port() {
  printf -v p ':%04X [0-9A-F]*:0000 0A ' "$MASTER_PORT"
  if ((COSTEP_RANK == 0)) && PATH=/usr/bin:/bin:$PATH grep -qs "$p" /proc/net/tcp /proc/net/tcp6; then
    echo "costep: another program listens on port $MASTER_PORT of $MASTER_ADDR. With --retries the step takes another port." >&2
    exit 1
  fi
}

# A report starts with a byte that no text has. $visible is what limits the rank's GPUs, or "?".
report_witness() {
  find_cpus
  list=
  { read -r list </sys/devices/system/cpu/online; } 2>/dev/null
  printf '\036costep:%s\n' "$claim|up|$COSTEP_RANK|$$|$SLURM_STEP_ID|$host|${EPOCHREALTIME:-$(PATH=/usr/bin:/bin:$PATH date +%s.%N)}|$cpus|$list|$visible|$devices|$COSTEP_GPU"
}

report_start() {
  printf '\036costep:%s\n' "$claim|up|$COSTEP_RANK|$$|$SLURM_STEP_ID"
}

make_folder() {
  [[ -d ${name%/*}/ ]] || PATH=/usr/bin:/bin:$PATH mkdir -p "${name%/*}"
}

# As the program's parent, bash outlives the signals meant for the program, and turns a death by any signal into
# 128+n, where Node.js would take a real-time signal for success. Its own remarks are silenced.
become_parent() {
  trap : INT TERM HUP USR1 USR2 QUIT ALRM XCPU
  exec {_costep_err}>&2 2>/dev/null
}

restore_stderr() {
  exec 2>&"$_costep_err" {_costep_err}>&-
}

# Notes the program's exit code first. The kernel counts the CPU time of the children that a process has waited for.
read_own_stat() {
  _costep=$?
  read -r _costep_stat </proc/$$/stat
}

# mpirun would answer a line that was cut short ($_costep_cut) by killing the ranks that are still saving their work.
report_exit() {
  read_own_stat
  printf '\036costep:%s\n' "$_costep_claim|cpu|$_costep_stat" "$_costep_claim|exit|$_costep_rank|$_costep" >&"$_costep_err"
  [[ $_costep_cut == *,$_costep,* ]] && exit 0
  exit "$_costep"
}

report_cpu() {
  read_own_stat
  printf '\036costep:%s\n' "$_costep_claim|cpu|$_costep_stat" >&3
  exit "$_costep"
}

# Under proctrack/cgroup Slurm signals only a rank's first process. Job control gives the program a process group.
forward_signals() {
  for _costep in HUP INT QUIT ABRT TERM USR1 USR2 ALRM CONT TSTP URG XCPU WINCH PWR {34..64}; do
    # shellcheck disable=SC2064 # only the signal's name is expanded here
    trap "_costep_signalled=1; kill -s $_costep -- \$_costep_group\$!" "$_costep"
  done
  exec {_costep_err}>&2 2>/dev/null
  set -m
}

# A trap interrupts `wait`. If the program had ended just before, the next `wait` knows nothing of it and gives 127.
wait_for_group() {
  set +m
  _costep_signalled=1 _costep=
  while [[ $_costep_signalled ]]; do
    _costep_signalled=
    wait $!
    _costep=$(($? == 127 && _costep ? _costep : $?))
    ((_costep > 128)) || break
  done
  PATH=/usr/bin:/bin:$PATH
  # kill finds zombies too.
  if kill -0 -- -$! && sleep 0.2 && grep -qs ") [^Z] [0-9]* $! " /proc/[0-9]*/stat; then
    printf '\036costep:%s\n' "$_costep_claim|leftovers" >&"$_costep_err"
  fi
  exit "$_costep"
}
