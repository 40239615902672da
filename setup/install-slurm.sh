#!/usr/bin/env bash
# Installs Debian's Slurm, hyperfine and a C toolchain, which the driver's tests and timings use.
# It configures no cluster: the tests start a private one with setup/local-slurm.sh.
set -euo pipefail

PATH=$PATH:/usr/sbin
packages=()
for pair in slurmctld:slurmctld slurmd:slurmd sbatch:slurm-client munged:munge hyperfine:hyperfine make:make; do
    command -v "${pair%:*}" >/dev/null || packages+=("${pair#*:}")
done
command -v cc >/dev/null || packages+=(gcc libc6-dev)
[ ${#packages[@]} -gt 0 ] || exit 0
"$(dirname "$0")/apt-install.sh" "${packages[@]}"
