# shellcheck shell=bash disable=SC2154,SC2030,SC2031 # the variables come from probe/, and each piece runs by itself
# The shell that costep keeps open on a node, and the questions that it puts to it.

# Runs each line of its input, and answers under the node's name, $host. Byte 4 ends an answer.
answer() {
  trap '' USR1 USR2
  unset TMOUT
  users_path=$PATH
  PATH=/usr/bin:/bin:$PATH
  while IFS= read -r question; do
    eval "$question" </dev/null 2>&1 | sed "s/^/$host /"
    printf '\n%s \004\n' "$host"
  done
}

# Tells when it gets the signal $1, and repeats each line of its input.
listen_for_signal() {
  unset TMOUT
  # shellcheck disable=SC2064 # Each trap has its own name in it.
  for signal; do trap "echo $signal" "${signal#SIG}"; done
  while read -r line || (($? > 128)); do echo "$line"; done
}

# The user's processes: the variables of each that match $names, the bytes that it has written, and its stat line.
# Before bash 5.1 there is no process substitution under --posix.
list_processes() {
  grep -saHzE "^($names)=[[:alnum:].-]*\$" /proc/[0-9]*/environ | {
    settings=()
    while IFS= read -r -d '' line; do
      p=${line#/proc/}
      settings[${p%%/*}]+=${line#*:},
    done
    for p in /proc/[0-9]*; do
      [[ -O $p ]] || continue
      read -r stat <"$p/stat" || continue
      written=0
      { read -r _; read -r _ written; } <"$p/io"
      printf '%s %s %s\n' "${settings[${p#/proc/}]:--}" "${written:-0}" "$stat"
    done
  } 2>/dev/null
}

# The stack of each process in $pids, on lines that start with its number. None is begun after $patience seconds.
# The tracers count against the job's memory, so only eight run at once.
read_stacks() {
  unset DEBUGINFOD_URLS RUST_BACKTRACE
  export LC_ALL=C
  set -f
  IFS=$'\n'
  declare -A known
  spy=$(PATH=$users_path:$PATH type -P py-spy)
  tracer=$(PATH=$users_path:$PATH type -P eu-stack || PATH=$users_path:$PATH type -P gdb)
  end=$((SECONDS + patience))
  for lane in 0 1 2 3 4 5 6 7; do
    for ((i = lane; i < ${#pids[@]} && SECONDS < end; i += 8)); do
      p=${pids[i]}
      { read -r stat <"/proc/$p/stat"; } 2>/dev/null || continue
      state=${stat##*) }
      trace_process
      # Slurm mixes the pieces of long lines from different nodes.
      for line in $said; do printf '%s %.300s\n' "$p" "$line"; done
    done &
  done
  wait
}

# Sets $said to the name of a tool and what it printed of the process $p. Debug files of system libraries are slow to read.
# A tracer would wait for ever for a process in the state D. One that is killed may leave its SIGSTOP behind.
trace_process() {
  said=
  status=1
  if [[ $state == D* ]]; then
    said="kernel $(<"/proc/$p/wchan")"
    status=0
  elif [[ $spy ]] && grep -qsE '/(lib)?python[0-9.]*(t|\.so.*)?$' "/proc/$p/maps"; then
    said=$(echo py-spy; timeout -s KILL 10 "$spy" dump --native --pid "$p" 2>/dev/null || timeout -s KILL 5 "$spy" dump --nonblocking --pid "$p" 2>&1)
    status=$?
  fi
  if ((status)) && [[ $tracer == */gdb ]]; then
    said=$(echo gdb; timeout -s KILL 20 "$tracer" -q -nx -batch -iex 'set auto-load off' -iex 'set debug-file-directory /none' -iex 'set print frame-arguments none' -p "$p" -ex 'bt 100' 2>&1)
    status=$?
  elif ((status)) && [[ $tracer ]]; then
    trace_with_elfutils
  fi
  if ((status == 137)) && [[ $state != T* ]]; then kill -CONT "$p"; fi
  said=${said:-none}
}

# Names take most of eu-stack's time. So a process whose addresses are those of an earlier one is "same PID".
trace_with_elfutils() {
  for detail in -q -s; do
    said=$(exec timeout -s KILL 15 "$tracer" -1 -b "$detail" -n 100 --debuginfo-path=/none -p "$p" 2>&1)
    status=$?
    said=eu-stack$'\n'$said key='' place=''
    for line in $said; do
      # An offset in a library, where eu-stack gives one, is alike in every process.
      [[ $line == '#'* ]] && key+=$place && place=${line#* 0x} && place=${place%% *}
      [[ $line == *\]@0x* ]] && place=${line%%@*}${line##*+}
    done
    [[ $place && $status != 137 ]] || break
    [[ ${known[$key$place]} ]] && said="same ${known[$key$place]}" && break
    [[ $detail == -s ]] && known[$key$place]=$p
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
