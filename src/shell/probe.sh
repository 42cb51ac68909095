# shellcheck shell=bash disable=SC2154 # the variables come from probe/
# The shell that costep keeps open on a node, and the questions that it puts to it.

# Runs each line of its input, and answers under the node's name, $host. Byte 4 ends an answer.
answer() {
  trap '' USR1 USR2
  unset TMOUT
  users_path=$PATH
  PATH=/usr/bin:/bin:$PATH
  while IFS= read -r question; do
    eval "$question" </dev/null 2>&1 | while IFS= read -r line || [[ $line ]]; do printf '%s %s\n' "$host" "$line"; done
    printf '%s \004\n' "$host"
  done
}

# Tells when it gets the signal $1, and repeats each line of its input.
listen_for_signal() {
  unset TMOUT
  trap 'echo signalled' "$1"
  while read -r line || (($? > 128)); do echo "$line"; done
}

# The user's processes: the claim of each, the bytes that it has written, and its stat line.
# Before bash 5.1 there is no process substitution under --posix.
list_processes() {
  grep -saHz '^COSTEP_CLAIM=' /proc/[0-9]*/environ | {
    claims=()
    while IFS= read -r -d '' line; do
      p=${line#/proc/}
      claims[${p%%/*}]=${line##*=}
    done
    for p in /proc/[0-9]*; do
      [[ -O $p ]] || continue
      read -r stat <"$p/stat" || continue
      written=0
      { read -r _; read -r _ written; } <"$p/io"
      printf '%s %s %s\n' "${claims[${p#/proc/}]:--}" "${written:-0}" "$stat"
    done
  } 2>/dev/null
}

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
  printf '%s\n' "$said" | while IFS= read -r line; do printf '%s\n' "$name $line"; done
}

# The claim and the user of each process that $said names, in nvidia-smi's words or amd-smi's.
name_gpu_users() {
  printf '%s\n' "$said" | grep -oE '(^GPU-[^,]*,|"pid":) *[0-9]+' | while read -r line; do
    p=${line##*[!0-9]}
    list=$(grep -saz '^COSTEP_CLAIM=' "/proc/$p/environ" | tr -d '\0')
    echo "user $p|${list#*=}|$(stat -c %U "/proc/$p" 2>/dev/null)"
  done
}

# What doctor tells of a node.
describe_node() {
  echo "bash ${BASH_VERSION%%(*}"
  find_devices
  if [[ $devices == ,[1-9][0-9][0-9]* ]]; then
    echo 'vendor AMD'
  elif [[ $devices ]]; then
    echo 'vendor NVIDIA'
  elif grep -qs 0x8086 /sys/class/drm/renderD*/device/vendor; then
    echo 'vendor Intel'
  fi
  for name in $variables; do [[ ${!name} ]] && echo "variable $name"; done
}

list_listeners() {
  grep -hs ':0000 0A ' /proc/net/tcp /proc/net/tcp6
}
