# shellcheck shell=bash

# Its input closes when costep dies, however that happens. Until then each line is "+ TARGET" or "- TARGET", as
# kill takes them, or "! COMMAND", the one command to run last. srun and mpirun end their ranks on SIGTERM.
reap() {
  trap '' INT TERM HUP USR1 USR2
  PATH=/usr/bin:/bin:$PATH
  targets=()
  while read -r change rest; do
    case $change in
      +) targets[${rest#-}]=$rest ;;
      -) unset "targets[${rest#-}]" ;;
      !) last=$rest ;;
    esac
  done
  if ((${#targets[@]})); then
    kill -TERM -- "${targets[@]}"
    for _ in {1..10}; do
      sleep 0.5
      kill -0 -- "${targets[@]}" || break
    done
    kill -0 -- "${targets[@]}" && kill -KILL -- "${targets[@]}"
  fi
  eval "$last"
}
