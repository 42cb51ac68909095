# shellcheck shell=bash disable=SC2154
# The shell that costep keeps open on a node, and the questions that it puts to it.

# Runs each line of its input, and answers under the node's name, $host. Byte 4 ends an answer.
answer() {
  trap '' USR1 USR2
  while IFS= read -r question; do
    eval "$question" </dev/null 2>&1 | while IFS= read -r line || [[ $line ]]; do printf '%s %s\n' "$host" "$line"; done
    printf '%s \004\n' "$host"
  done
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

# Processes are listed before free memory, so that what grows in between is counted twice and not missed.
measure_gpus() {
  find_devices
  echo "devices $devices"
  echo "visible $CUDA_VISIBLE_DEVICES"
  apps=$(timeout -s KILL "$patience" nvidia-smi "${process_query[@]}" 2>&1)
  status=$?
  ((status == 137)) || { gpus=$(timeout -s KILL "$patience" nvidia-smi "${gpu_query[@]}" 2>&1); status=$?; }
  echo "status $status"
  printf '%s\n' "$gpus" | while read -r line; do echo "gpu $line"; done
  printf '%s\n' "$apps" | while IFS=', ' read -r uuid pid rest; do
    [[ $pid =~ ^[0-9]+$ ]] || continue
    claim=$(grep -saz '^COSTEP_CLAIM=' "/proc/$pid/environ" | tr -d '\0')
    user=$(stat -c %U "/proc/$pid" 2>/dev/null)
    echo "app ${claim#*=}|$user|$uuid, $pid, $rest"
  done
}
