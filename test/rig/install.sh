#!/bin/bash
# Builds a Debian root with Slurm, MariaDB and both MPIs, or adds the packages that it lacks.
# Usage: install.sh SUITE FOLDER
# shellcheck disable=SC2016 # mmdebstrap's hooks expand their own $1.
set -euo pipefail
suite=$1 root=$2
packages=slurmctld,slurmd,slurmdbd,slurm-client,munge,mariadb-server,mount,iproute2,procps,parallel
packages+=,openmpi-bin,libopenmpi-dev,mpich,libmpich-dev,gcc,libc6-dev,make,python3,tcsh

# Two test runs may start at once.
exec {lock}>"$root.lock"
flock "$lock"
[[ -e $root/.packages && $(<"$root/.packages") == "$packages" ]] && exit

if [[ -e $root ]]; then
  echo "Adding packages to $root"
  cp /etc/resolv.conf "$root/etc/resolv.conf"
  DEBIAN_FRONTEND=noninteractive unshare --mount --pid --fork --root="$root" --mount-proc \
    sh -c "apt-get update && apt-get install --yes --no-install-recommends ${packages//,/ } && apt-get clean"
  echo "$packages" >"$root/.packages"
  exit
fi

# Only a finished root gets its name, so an interrupted install starts afresh.
rm -rf --one-file-system "$root.new"
# The main archive alone keeps each suite at the Slurm release that it shipped with.
unshare --mount mmdebstrap --variant=apt --include="$packages" --dpkgopt=force-unsafe-io \
  --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
  --setup-hook='sed -i -e /-security/d -e /-updates/d "$1/etc/apt/sources.list"' \
  --customize-hook='chroot "$1" useradd --uid 1000 --create-home --shell /bin/bash alice' \
  --customize-hook='chroot "$1" useradd --uid 1001 --create-home --shell /bin/bash bob' \
  --customize-hook='chroot "$1" mariadb-install-db --no-defaults --force --user=mysql --datadir=/var/lib/accounting --innodb-log-file-size=8M' \
  "$suite" "$root.new" ${COSTEP_TEST_MIRROR:+"$COSTEP_TEST_MIRROR"}
echo "$packages" >"$root.new/.packages"
mv "$root.new" "$root"
