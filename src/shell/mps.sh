# shellcheck shell=bash disable=SC2154 # the variables come from gpu/mps/
# MPS on a node. Each GPU has a private folder there, which all the user's costep processes share:
#   pipe/, log/   those of its daemon
#   user.RUN      the pid of the probe's shell of each run that uses the daemon
#   rank.RUN.CLAIM.PID  is there from a rank's start until its run has noted what its end means for the others
#   faults        a line for each event after which the clients of that time are not believed

# A daemon's sockets are open to anyone, and their paths are limited to 107 bytes.
find_mps_folder() {
  folder=${COSTEP_STATE_DIR:-/tmp/costep-$UID}/mps-${host:0:20}-${uuid:4:8}
}

find_mps_program() {
  program=$(PATH=$users_path type -P nvidia-cuda-mps-control)
}

# Gives its arguments as a command to the daemon at $pipe.
control() {
  [[ -e $pipe/control ]] && CUDA_MPS_PIPE_DIRECTORY=$pipe timeout -s KILL 5 "$program" <<<"$*" 2>/dev/null
}

# Sets $users to the number of runs that use $folder. One that was killed has had its clients killed too.
count_mps_users() {
  users=0
  for lease in "$folder"/user.*; do
    read -r pid <"$lease" || continue
    if [[ -e /proc/$pid/root ]]; then
      users=$((users + 1))
    elif rm "$lease"; then
      echo "killed ${lease##*.}" >>"$folder/faults"
      rm -f "$folder/rank.${lease##*.}".*
    fi
  done 2>/dev/null
}

# Joins the users of the GPU $uuid, adds $notes to its faults, forgets the ranks of the claims in $judged, and tells the state of its daemon.
check_daemon() {
  find_mps_folder
  [[ -d $folder ]] || (umask 077 && mkdir -p "$folder/pipe" "$folder/log")
  [[ -O ${folder%/*} && -O $folder && ! -L ${folder%/*} ]] || { echo "$uuid unusable ${folder%/*} is not a folder of your own"; return; }
  [[ -e $folder/user.$run && $(<"$folder/user.$run") == "$$" ]] || echo $$ >"$folder/user.$run"
  count_mps_users
  [[ $notes ]] && echo "${notes//;/$'\n'}" >>"$folder/faults"
  for claim in $judged; do rm -f "$folder/rank.$run.$claim".*; done
  for mark in "$folder"/rank.*; do [[ -e $mark && ! -e /proc/${mark##*.}/root ]] && echo "$uuid unjudged ${mark##*/}"; done
  echo "$uuid folder $folder"
  # Another user's daemon would keep these clients waiting for ever.
  pipe=${CUDA_MPS_PIPE_DIRECTORY:-/tmp/nvidia-mps}
  { [[ -e $pipe/control && (-O $pipe/control || $(stat -c %u "$pipe/control") == 0) ]] && servers=$(control get_server_list); } || pipe=
  [[ $pipe ]] || { pipe=$folder/pipe; servers=$(control get_server_list); } || pipe=
  echo "$uuid pipe $pipe"
  for server in ${pipe:+$servers}; do
    echo "$uuid server $server $(control get_server_status "$server")"
  done
  grep -his -e 'fatal GPU' "$folder"/log/* | while read -r _; do echo "$uuid logged fault"; done
  [[ -e $folder/faults ]] && while read -r line; do echo "$uuid noted $line"; done <"$folder/faults"
}

# The clients of the daemon at $pipe.
list_clients() {
  control ps | while read -r pid _ server _; do
    [[ $pid == [0-9]* ]] || continue
    echo "client $pid $server $pipe"
    describe_process
  done
}

# Takes the run off the users of the GPU $uuid. The last to leave ends the daemon.
leave_daemon() {
  find_mps_folder
  rm -f "$folder/user.$run"
  count_mps_users
  ((users)) && return
  end_daemon
}

end_daemon() {
  pipe=$folder/pipe
  control quit
  rm -rf "$folder"
}

# Runs a daemon for each of its arguments HOST=UUID that names this node, for as long as it has users or clients. It
# outlives the costep that started it, and the signals that Slurm sends to all of a job's steps.
keep_daemons() {
  trap '' HUP INT TERM USR1 USR2
  users_path=$PATH
  PATH=$PATH:/usr/bin:/bin
  find_mps_program
  folders=()
  for word; do
    [[ ${word%=*} == "$host" ]] || continue
    uuid=${word#*=}
    find_mps_folder
    folders+=("$folder")
    CUDA_VISIBLE_DEVICES=$uuid CUDA_MPS_PIPE_DIRECTORY=$folder/pipe CUDA_MPS_LOG_DIRECTORY=$folder/log "$program" -f >>"$folder/log/output" 2>&1 &
  done
  while ((${#folders[@]})); do
    sleep 0.5
    for i in "${!folders[@]}"; do
      folder=${folders[i]}
      count_mps_users
      ((users)) && continue
      # A run whose shell has gone with some other node may be back.
      pipe=$folder/pipe
      [[ $(control ps) == *$'\n'[0-9]* ]] && continue
      end_daemon
      unset 'folders[i]'
    done
  done
  # A daemon that is told to quit waits for its clients.
  for _ in {1..100}; do [[ $(jobs -rp) ]] && sleep 0.1; done
  # shellcheck disable=SC2046
  kill -KILL $(jobs -rp) 2>/dev/null
  exit 0
}
