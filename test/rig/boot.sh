#!/bin/bash
# The first process of a test cluster, in namespaces of its own. When its input closes it ends, and the
# kernel ends the cluster with it. Each line of its input names a node to boot again.
# cluster.ts has written the configuration into $STATE/etc.
#   IMAGE    the Debian root          STATE  logs and configuration
#   SHARED   the shared file system   NODES  names, GPUS  device files on each
#   VENDOR   nvidia or amd            CONDA  more programs, OLD_BASH  if not empty, replaces /bin/bash
#   MINORS   if not empty, the NVIDIA devices' numbers in bus order; CROSSED  if not empty, they lie on two sockets
#   CACHE_SECONDS  if not empty, how long each machine trusts what it knows of the shared file system
set -euo pipefail

# Outside the root: lay a throw-away layer over the image, and move into it.
enter() {
  local layer=$STATE/layer root=$STATE/layer/root
  mkdir -p "$layer"
  mount -t tmpfs layer "$layer"
  mkdir "$layer"/{upper,work,root}
  mount -t overlay root -o "lowerdir=$IMAGE,upperdir=$layer/upper,workdir=$layer/work" "$root"
  mkdir -p "$root"/{opt/costep,opt/node,run/munge,run/netns,run/uncached,"$SHARED","$STATE"}
  mount --bind -o ro "$PROJECT" "$root/opt/costep"
  mount --bind "$SHARED" "$root/$SHARED"
  mount --bind "$SHARED" "$root/run/uncached"
  [[ -z $CACHE_SECONDS ]] || mount_cached_views "$root"
  mount --bind "$STATE" "$root/$STATE"
  touch "$root/opt/node/node"
  mount --bind -o ro "$NODE" "$root/opt/node/node"
  ln -s /opt/costep/bin/costep.cjs "$root/usr/local/bin/costep"
  mount -t proc proc "$root/proc"
  mount -t tmpfs -o mode=755 dev "$root/dev"
  cp -a /dev/{null,zero,full,random,urandom,tty,fd,stdin,stdout,stderr} "$root/dev"
  mkdir -m 1777 "$root/dev/shm"
  mkdir "$root/dev/pts"
  mount -t devpts -o newinstance,ptmxmode=666 pts "$root/dev/pts"
  ln -s pts/ptmx "$root/dev/ptmx"
  make_gpus "$root/dev"
  if [[ -d $CONDA ]]; then
    mkdir -p "$root/$CONDA"
    mount --bind -o ro "$CONDA" "$root/$CONDA"
  fi
  [[ -z $OLD_BASH ]] || ln -sf "$OLD_BASH" "$root/bin/bash"
  cp -r "$STATE/etc" "$root"
  cd "$root"
  mkdir .old
  pivot_root . .old
  exec chroot . /opt/costep/test/rig/boot.sh login
}

# The kernel keeps sizes, names, missing names and locks for each FUSE mount apart, as it does for each NFS client.
mount_cached_views() {
  local name
  for name in login $NODES; do
    mkdir -p "$1/run/cached/$name"
    bindfs -o{attr,entry,negative}"_timeout=$CACHE_SECONDS" "$SHARED" "$1/run/cached/$name" </dev/null 3>&-
  done
  mount --bind "$1/run/cached/login" "$1/$SHARED"
}

make_gpus() {
  for ((gpu = 0; gpu < GPUS; gpu++)); do
    if [[ $VENDOR == amd ]]; then
      mkdir -p "$1/dri"
      mknod -m 666 "$1/dri/renderD$((128 + gpu))" c 226 $((128 + gpu))
    else
      mknod -m 666 "$1/nvidia$gpu" c 195 "$gpu"
    fi
  done
  [[ $VENDOR != amd ]] || mknod -m 666 "$1/kfd" c 195 254
}

until_ready() {
  for _ in {1..1200}; do "$@" &>/dev/null && return; sleep 0.05; done
  echo "not ready: $*" >&2
  return 1
}

is_idle() { [[ $(sinfo -h -o %T) == idle ]]; }

login() {
  umount -l /.old
  mount -t sysfs sys /sys
  hostname login
  ip link set lo up
  # Without an address of its own, a bridge changes it as nodes join.
  ip link add switch up address 02:00:00:00:00:01 type bridge
  ip address add 10.99.0.1/24 dev switch
  chown munge /run/munge
  runuser -u munge -- munged --force --num-threads=4
  if [[ -e /etc/slurm/slurmdbd.conf ]]; then
    chmod 600 /etc/slurm/slurmdbd.conf
    mariadbd --no-defaults --user=mysql --datadir=/var/lib/accounting --socket=/tmp/db --bind-address=127.0.0.1 \
      --skip-grant-tables --innodb-log-file-size=8M --innodb-buffer-pool-size=32M &
    until_ready mariadb -S /tmp/db -e 'create database slurm_acct_db'
    slurmdbd
    until_ready sacctmgr -i add cluster test
  fi
  slurmctld
  local name address=10
  for name in $NODES; do
    address=$((address + 1))
    ip netns add "$name"
    ip link add "$name" up master switch type veth peer name eth0 netns "$name"
    ip -n "$name" address add "10.99.0.$address/24" dev eth0
    boot_node "$name"
  done
  until_ready is_idle
  echo ready >&3
  while read -r name; do boot_node "$name"; done
}

boot_node() {
  nsenter --net="/run/netns/$1" unshare --mount --uts --ipc --pid --fork "$0" node "$1" </dev/null &
  echo $! >"/run/$1.pid"
}

# A node has its own processes, network, /tmp and cgroups, as a real one does.
node() {
  hostname "$1"
  mount -t proc proc /proc
  mount -t sysfs sys /sys
  mount -t tmpfs tmp /tmp
  [[ -z $MINORS ]] || describe_gpus
  mount -t tmpfs shm /dev/shm
  ip link set lo up
  ip link set eth0 up
  [[ -z $CACHE_SECONDS ]] || mount --bind "/run/cached/$1" "$SHARED"
  mkdir -p "/var/spool/$1" /tmp/.cgroup
  local controller own=/tmp/.cgroup/${STATE##*/}-$1
  for controller in devices freezer; do
    mount -t cgroup -o "$controller" "$controller" /tmp/.cgroup
    mkdir -p "$own"
    echo $$ >"$own/cgroup.procs"
    umount /tmp/.cgroup
  done
  exec unshare --cgroup "$0" slurmd_on "$1"
}

# The files in which NVIDIA's driver tells each GPU's bus and device.
describe_gpus() {
  mount -t tmpfs driver /proc/driver
  local minor bus=9 folder
  for minor in $MINORS; do
    printf -v folder '/proc/driver/nvidia/gpus/0000:%02x:00.0' $((bus++))
    mkdir -p "$folder"
    printf 'Model: \t\t Test\nBus Location: \t %s\nDevice Minor: \t %s\nGPU Excluded:\t No\n' "${folder##*/}" "$minor" >"$folder/information"
  done
  [[ $CROSSED ]] || return 0
  mount -t tmpfs numa /sys/devices/system/node
  mount -t tmpfs pci /sys/bus/pci/devices
  for minor in 0 1; do install -D -m644 <(echo $minor) /sys/devices/system/node/node$minor/cpulist; done
  for bus in 09:1 0a:1 0b:0 0c:0; do install -D -m644 <(echo ${bus#*:}) "/sys/bus/pci/devices/0000:${bus%:*}:00.0/local_cpulist"; done
}

slurmd_on() {
  mount -t tmpfs cgroups /sys/fs/cgroup
  for controller in devices freezer cpuset memory cpuacct; do
    mkdir "/sys/fs/cgroup/$controller"
    mount -t cgroup -o "$controller" "$controller" "/sys/fs/cgroup/$controller" || true
  done
  slurmd -N "$1"
  while :; do sleep infinity; done
}

"$@"
