# source setup/env.sh [ENV_DIR]
# Makes a virtual environment (default: .venv in the checkout), installs kernelfold into it and activates it.
# An environment that is new, or empty, gets the tested versions. In any other, what is there stays if it will do.
# A second call only activates it, unless what it should hold has changed.
# It always brings the extras `cuda`, `figures` and `dev`.
# KERNELFOLD_EXTRAS names more of pyproject.toml's extras, such as "slurm,torch".

_kernelfold_env() {
    local checkout="$1" env="${2:-$1/.venv}" extras="dev,${KERNELFOLD_EXTRAS:-}" wanted tools
    . "$checkout/setup/cuda.sh" || return
    if [ ! -f "$env/bin/activate" ]; then
        if [ -d "$env/conda-meta" ]; then
            echo "kernelfold: $env is conda's environment; activate it, and run: pip install '${checkout}[cuda,figures]'" >&2
            return 1
        fi
        python3 "$checkout/setup/check_python.py" "$env" && python3 -m venv "$env" || return
    elif [ ! -f "$env/kernelfold.installed" ]; then
        "$env/bin/python" "$checkout/setup/check_python.py" "$env" || return
    fi
    . "$env/bin/activate" || return

    wanted="$checkout $extras $KERNELFOLD_CUDA $KERNELFOLD_GPU_EXTRAS $(cat "$checkout/pyproject.toml" "$checkout"/setup/tested-*.txt | cksum)"
    if ! grep -qsxF -- "$wanted" "$VIRTUAL_ENV/kernelfold.installed"; then
        echo "kernelfold: installing into $VIRTUAL_ENV" >&2
        PIP_DISABLE_PIP_VERSION_CHECK=1 kernelfold_pip_install "$VIRTUAL_ENV/bin/python" "$checkout" "$extras" || return
        # Uncompiled imports would be part of every time. pip would compile the packages' tests too, on one core.
        python -m compileall -qq -j 0 -x '/tests/' "$VIRTUAL_ENV/lib" "$checkout/src" "$checkout/benchmarks" \
            >/dev/null 2>&1 || true
        echo "$wanted" >"$VIRTUAL_ENV/kernelfold.installed"
    fi

    tools="${KERNELFOLD_TOOLS:-$HOME/.local/share/kernelfold}/bin"
    case ":$PATH:" in
        *":$tools:"*) ;;
        *) export PATH="$PATH:$tools" ;;
    esac
}

_kernelfold_env "$(cd "$(dirname "${BASH_SOURCE[0]:-$0}")/.." >/dev/null && pwd)" "${1:-}"
