# shellcheck shell=bash disable=SC2034,SC2154,SC2206 # the variables come from wrapper.ts

# $all has a binding for each rank that was planned on this node, and $slot is the local rank.
binding_by_local_rank() {
  p=
  ((${#all[@]})) && p=${all[slot % ${#all[@]}]}
  binding=(${p//:/ })
  COSTEP_GPU=${binding[1]}
}

# In place of Open MPI's --report-bindings, which would call the rank unbound.
show_binding() {
  echo "costep: rank $COSTEP_RANK on $host is bound to CPUs $cpus" >&2
}
