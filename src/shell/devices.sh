# shellcheck shell=bash disable=SC2034

# Sets $devices to the GPU device files that this process may open: ",0,1". Under device cgroups only these
# tell GPUs apart. Grouping them by the length of their names puts 10 after 9.
find_devices() {
  all=()
  for p in /dev/nvidia[0-9]*; do [[ $p != */nvidia*[!0-9]* && -r $p ]] && all[${#p}]+=,${p#/dev/nvidia}; done
  printf -v devices %s "${all[@]}"
}
