#!/usr/bin/env bash
# Records the newest versions that pyproject.toml allows, for every supported Python, as those that setup/env.sh
# installs. Needs uv. Run the tests in a new environment of each kind before committing the files.
set -euo pipefail
cd "$(dirname "$0")"

for cuda in 12 13; do
    {
        echo "# The versions that setup/env.sh installs with CUDA $cuda. setup/record-versions.sh writes this file."
        python3 -B -c "from plan_install import requirements
print(*requirements(['dev', 'amd', 'cccl', 'slurm'], '$cuda'), sep='\\n')" |
            uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate -
    } >"tested-cuda$cuda.txt"
done
