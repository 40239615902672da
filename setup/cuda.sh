# Sourced by setup/env.sh before pip runs. Finds CUDA and ROCm, and sets:
#   KERNELFOLD_CUDA        12 or 13, the wheels to install, unless it is set already
#   KERNELFOLD_GPU_EXTRAS  "amd" where there is ROCm, else empty
# It also defines kernelfold_pip_install. It fails only on a KERNELFOLD_CUDA that is neither 12 nor 13.

_kernelfold_add_to_path() {
    case ":$PATH:" in
        *":$1:"*) ;;
        *) if [ -d "$1" ]; then export PATH="$PATH:$1"; fi ;;
    esac
}

# The driver decides: it runs no code from a later CUDA than its own, and CUDA 13 has dropped cards before sm_75.
# Where there is no driver, as on a cluster's login node, the toolkit that the user chose stands for it.
_kernelfold_cuda_version() {
    local driver="" oldest="" toolkit=""
    if command -v nvidia-smi >/dev/null; then
        driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null |
            sed -n '1s/^\([0-9][0-9]*\)\..*/\1/p') || true
        oldest=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null |
            sed -n 's/^\([0-9][0-9]*\)\.\([0-9]\)$/\1\2/p' | sort -n | sed -n 1p) || true
    fi
    if [ -n "${CUDA_HOME:-}" ]; then
        toolkit=$(sed -n 's/^#define CUDA_VERSION  *\([0-9][0-9]*\).*/\1/p' "$CUDA_HOME/include/cuda.h" 2>/dev/null) || true
    fi
    if [ -n "$driver" ]; then
        if [ "$driver" -lt 525 ]; then
            echo "kernelfold: NVIDIA's driver $driver is too old for CUDA 12; launching needs 525 or later" >&2
        fi
        if [ "$driver" -lt 580 ] || [ "${oldest:-75}" -lt 75 ]; then echo 12; else echo 13; fi
    elif [ "${toolkit:-13000}" -lt 13000 ]; then
        echo 12
    else
        echo 13
    fi
}

# kernelfold_pip_install PYTHON CHECKOUT [EXTRA,...]
# Installs the dependencies that plan_install.py lists, and then the checkout without any. The caller compiles them.
kernelfold_pip_install() {
    local python="$1" checkout="$2" extras="${3:-},$KERNELFOLD_GPU_EXTRAS" plan outcome=0
    plan=$(mktemp -d) || return
    "$python" -I "$checkout/setup/plan_install.py" "$extras" "$KERNELFOLD_CUDA" "$plan" &&
        { [ ! -s "$plan/remove.txt" ] || "$python" -m pip uninstall --quiet --yes -r "$plan/remove.txt"; } &&
        "$python" -m pip install --quiet -r "$plan/install.txt" --no-compile &&
        "$python" -m pip install --quiet --no-deps --no-build-isolation --editable "$checkout" || outcome=$?
    rm -rf "$plan"
    return "$outcome"
}

if [ -n "${CUDA_HOME:-${CUDA_PATH:-}}" ]; then
    # Numba reads CUDA_HOME, and NVIDIA's bindings prefer CUDA_PATH.
    export CUDA_HOME="${CUDA_HOME:-$CUDA_PATH}"
    export CUDA_PATH="${CUDA_PATH:-$CUDA_HOME}"
    _kernelfold_add_to_path "$CUDA_HOME/bin"
fi

KERNELFOLD_GPU_EXTRAS=""
if [ -d "${ROCM_PATH:-/opt/rocm}" ]; then
    export ROCM_PATH="${ROCM_PATH:-/opt/rocm}"
    KERNELFOLD_GPU_EXTRAS=amd
    _kernelfold_add_to_path "$ROCM_PATH/bin"
elif [ -n "${ROCM_PATH:-}" ]; then
    echo "kernelfold: ROCM_PATH=$ROCM_PATH is not a folder; leaving AMD's bindings out" >&2
fi

KERNELFOLD_CUDA="${KERNELFOLD_CUDA:-$(_kernelfold_cuda_version)}"
unset -f _kernelfold_add_to_path _kernelfold_cuda_version
case "$KERNELFOLD_CUDA" in
    12 | 13) ;;
    *)
        echo "kernelfold: KERNELFOLD_CUDA=$KERNELFOLD_CUDA is not valid; set it to 12 or 13, or unset it" >&2
        return 2
        ;;
esac
