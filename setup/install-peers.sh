#!/usr/bin/env bash
# Installs what perf/peers compares with: PoCL and Intel's OpenCL runtime from conda-forge, and PyOpenCL, Warp and
# PyTorch into the active Python environment (or that of $PYTHON). Whatever is there already stays as it is.
set -euo pipefail

python=${PYTHON:-python3}
if ! "$python" -c 'import kernelfold' 2>/dev/null; then
    echo "install-peers.sh: $python has no kernelfold; run 'source setup/env.sh' first" >&2
    exit 1
fi
command -v "${CC:-cc}" >/dev/null || echo "install-peers.sh: the peer in C needs a compiler; install gcc" >&2

# The runtimes' newest releases need different versions of hwloc, so each gets an environment of its own.
install_runtime() {
    local prefix="${KERNELFOLD_TOOLS:-$HOME/.local/share/kernelfold}/opencl/$1"
    [ ! -d "$prefix/etc/OpenCL/vendors" ] || return 0
    if ! command -v micromamba >/dev/null; then
        echo "install-peers.sh: there is no micromamba, which installs the OpenCL runtimes; install it" >&2
        exit 1
    fi
    micromamba create --yes --prefix "$prefix" --override-channels --channel conda-forge "$2" >/dev/null
}
install_runtime pocl 'pocl-cpu>=7.1'
install_runtime intel 'intel-opencl-rt>=2026'

# The extra `peers`, without reinstalling kernelfold. PyTorch is the release that the docs' figures name.
wheels=("pyopencl>=2024.2" "warp-lang>=1.20")
"$python" -c 'import torch' 2>/dev/null || wheels+=("torch==2.13.0")
"$python" -m pip install --quiet "${wheels[@]}"
