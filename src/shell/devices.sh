# shellcheck shell=bash disable=SC2034

# Sets $devices to the GPU device files that this process may open, in the order in which CUDA or ROCm counts them:
# ",0,1" for /dev/nvidiaN, or ",128,129" for /dev/dri/renderDN. Under device cgroups only these tell GPUs apart.
# Grouping them by the length of their names puts 10 after 9.
find_devices() {
  all=()
  for p in /dev/nvidia[0-9]*; do [[ $p != */nvidia*[!0-9]* && -r $p ]] && all[${#p}]+=,${p#/dev/nvidia}; done
  printf -v devices %s "${all[@]}"
  if [[ $devices == ,*,* ]]; then
    order_by_bus
  elif [[ ! -e $p ]]; then
    find_amd_devices
  fi
}

# The driver has a folder for each GPU, named after its bus.
order_by_bus() {
  list=
  for p in /proc/driver/nvidia/gpus/*/information; do
    [[ -r $p && $(<"$p") =~ Minor:[[:space:]]*([0-9]+) && $devices, == *,${BASH_REMATCH[1]},* ]] && list+=,${BASH_REMATCH[1]}
  done 2>/dev/null
  ((${#list} == ${#devices})) && devices=$list
}

# The kernel's topology has ROCm's order, and leaves out the render nodes that are no GPU. Intel's GPUs have render
# nodes too, but their indices may count tiles.
find_amd_devices() {
  all=()
  list=/sys/class/kfd/kfd/topology/nodes
  for ((i = 0; ; i++)); do
    [[ -d $list/$i ]] || break
    [[ $(<"$list/$i/properties") =~ drm_render_minor.([0-9]+) ]] && all+=("/dev/dri/renderD${BASH_REMATCH[1]}")
  done 2>/dev/null
  [[ $i == 0 && $ROCR_VISIBLE_DEVICES && ! -e /sys/module/i915 && ! -e /sys/module/xe ]] && all=(/dev/dri/renderD*)
  for p in "${all[@]}"; do [[ -r $p ]] && devices+=,${p##*D}; done
}
