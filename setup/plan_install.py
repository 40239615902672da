"""Decide what pip is to do in the environment of the Python that runs this.

    plan_install.py EXTRA,... CUDA FOLDER

It writes FOLDER/install.txt and FOLDER/remove.txt. An environment that was empty when setup/env.sh first saw
it gets the tested versions. Any other is its user's: it gets pyproject.toml's ranges, so that pip keeps
whatever satisfies them.
"""

import importlib.metadata
import re
import sys
import tomllib
from pathlib import Path

SETUP = Path(__file__).resolve().parent
OURS = Path(sys.prefix, "kernelfold.owned")
#: With these installed, pip need not fetch their latest releases to build the checkout.
BUILD_TOOLS = ["hatchling>=1.27", "editables"]

_IN_BOTH = ["nvidia-nvjitlink", "nvidia-cuda-nvrtc", "nvidia-cuda-runtime", "nvidia-cuda-cccl"]
#: The two sets cannot stand together: each has a libnvvm.so.4, and the wrong one would be found.
WHEELS = {
    "12": {f"{name}-cu12" for name in [*_IN_BOTH, "nvidia-cuda-nvcc"]},
    "13": {*_IN_BOTH, "nvidia-nvvm"},
}
_FROM_NVIDIA = ("nvidia-", "cuda-")


def installed() -> dict[str, list[str]]:
    """What each distribution requires."""
    return {
        re.sub(r"[_.]", "-", (each.metadata["Name"] or "").lower()): each.requires or []
        for each in importlib.metadata.distributions()
    }


def users_of_cuda(packages: dict[str, list[str]]) -> list[str]:
    """Those, such as PyTorch, that would break if NVIDIA's wheels were replaced."""
    return sorted(
        name
        for name, requirements in packages.items()
        if not name.startswith((*_FROM_NVIDIA, "numba-cuda", "kernelfold"))
        and any(each.startswith(("nvidia-", "cuda-toolkit")) for each in requirements)
    )


def choose_cuda(wanted: str, packages: dict[str, list[str]]) -> tuple[str, list[str]]:
    """The CUDA to install, and the wheels to remove first. Only wheels that we brought are removed."""
    other = "12" if wanted == "13" else "13"
    present = sorted(WHEELS[other] & packages.keys())
    users = users_of_cuda(packages)
    if not present or ("kernelfold" in packages and not users):
        return wanted, present
    holds = f"{sys.prefix} holds CUDA {other} wheels" + (f" for {', '.join(users)}" if users else "")
    if other == "13":
        sys.exit(f"kernelfold: {holds}, and CUDA 12 is wanted; name a new folder: source setup/env.sh FOLDER")
    print(f"kernelfold: {holds}, so kernelfold uses CUDA 12 too", file=sys.stderr)
    return other, []


def requirements(extras: list[str], cuda: str) -> list[str]:
    """Always with the extras `cuda` and `figures`. pyproject.toml names only CUDA 13's wheels."""
    project = tomllib.loads((SETUP.parent / "pyproject.toml").read_text())["project"]
    optional = project["optional-dependencies"]
    # The compilers bring the runtime of their own release.
    listed = [each for each in project["dependencies"] if not each.startswith("nvidia-cuda-runtime")]
    listed += BUILD_TOOLS
    for name in dict.fromkeys(["cuda", "figures", *extras]):
        if name not in optional:
            sys.exit(
                f"kernelfold: KERNELFOLD_EXTRAS: there is no {name!r}; choose from {', '.join(optional)}"
            )
        listed += optional[name]
    return [each.replace("[cu13]", f"[cu{cuda}]") for each in listed]


def main(extras: str, wanted: str, folder: Path) -> None:
    packages = installed()
    if packages.keys() <= {"pip", "setuptools", "wheel"}:
        OURS.touch()
    cuda, remove = choose_cuda(wanted, packages)
    install = requirements([name for name in extras.split(",") if name], cuda)
    if OURS.exists():
        tested = (SETUP / f"tested-cuda{cuda}.txt").read_text().splitlines()
        if users_of_cuda(packages) or any(each.startswith("torch") for each in install):
            # PyTorch pins NVIDIA's wheels itself.
            tested = [line for line in tested if not line.startswith(_FROM_NVIDIA)]
        (folder / "tested.txt").write_text("\n".join(tested))
        install.append("--constraint tested.txt")
    (folder / "install.txt").write_text("\n".join(install))
    (folder / "remove.txt").write_text("\n".join(remove))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
