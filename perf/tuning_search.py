"""Whether a budgeted search of softmax gets within 3% of the exhaustive best in a quarter of the time.

The space is tuning.toml's, for float32, on the cpu back end's heavier workload; --full uses all the
machine's workloads. No search is judged by its own samples: at the end all the winners are measured side by
side, afresh.
"""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from kernelfold.layout import among_benchmarks
from kernelfold.tuning.ranking.cases import load_cases
from kernelfold.tuning.ranking.scores import rank

ROOT = Path(__file__).resolve().parents[1]
WITHIN, SHARE = 0.03, 0.25
#: What the command takes to start and to write its files, which a budget does not count.
START_SECONDS = 1.5


def tune(folder: Path, flags: list[str], extra: str = "", root: Path = ROOT) -> tuple[float, dict]:
    """Wall seconds and the summary of one search. `extra` goes into softmax's `tune` table."""
    folder.mkdir()
    toml = among_benchmarks(root / "tuning.toml")
    text = toml.read_text().replace('program = "', f'program = "{toml.parent}/')
    header = "[benchmark.softmax.tune]\n"
    (folder / "tuning.toml").write_text(text.replace(header, f"{header}{extra}\n"))
    command = [sys.executable, "-m", "kernelfold", "tune", "-b", "softmax", "-a", "DTYPE=float32", *flags]
    env, start = os.environ | {"PYTHONPATH": str(root / "src")}, time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    (search,) = json.loads(next(folder.glob("results/*-tuning-*.json")).read_text())["searches"]
    winner = search["finalists"][0]["variant"]
    print(
        f"{folder.name:<12}{seconds:5.0f} s, tried {search['tried']} of {search['variants']}, "
        f"dropped {len(search['dropped'])}, failed {len(search['failed'])}: {winner}",
        flush=True,
    )
    return seconds, search


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="two variants, to check that the script works")
    parser.add_argument("--seeds", type=int, default=5, help="how many budgeted searches (default 5)")
    parser.add_argument("--full", action="store_true", help="every workload, on the default machine")
    parser.add_argument(
        "--against",
        type=Path,
        metavar="CHECKOUT",
        help="the budget is a quarter of its exhaustive search's time",
    )
    args = parser.parse_args()
    workloads = [] if args.full else ["-m", "cpu", "-a", "COLS=8192"]
    flags = [*workloads, "-r", "1"] if args.quick else workloads
    extra = 'constraints = "THREADS == 128 and 8 <= ITEMS <= 16"' if args.quick else ""
    print(f"machine: {platform.platform()}, {len(os.sched_getaffinity(0))} cores")

    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        whole, exhaustive = tune(top / "exhaustive", flags, extra)
        if args.against:
            whole, _ = tune(top / "other", flags, extra, args.against.resolve())
        budget = ["--budget", str(max(1, whole * SHARE - START_SECONDS))]
        seeds = range(1, 2 if args.quick else args.seeds + 1)
        budgeted = [
            tune(top / f"seed-{seed}", [*flags, *budget, "--seed", str(seed)], extra) for seed in seeds
        ]

        # Base is in every field. The exhaustive search's best variant keeps it company even if base won.
        rivals = [next(each for each in exhaustive["finalists"] if each["parameters"])]
        rivals += [search["finalists"][0] for _, search in budgeted if search["finalists"][0]["parameters"]]
        pairs = sorted({(each["parameters"]["THREADS"], each["parameters"]["ITEMS"]) for each in rivals})
        field = f'constraints = "(THREADS, ITEMS) in {pairs}"\nfinalists = {len(pairs)}'
        _, referee = tune(top / "side-by-side", flags if args.quick else [*flags, "-r", "10"], field)
        (case,) = load_cases(top.glob("exhaustive/results/*.csv"), print)

    scores = [each.score for each in rank(case) if each.variant != "base"]
    close = sum(score >= (1 - WITHIN) * scores[0] for score in scores)
    fresh = {each["variant"]: each["score"] for each in referee["finalists"]}
    best = fresh[exhaustive["finalists"][0]["variant"]]
    print(f"device: {exhaustive['device']}")
    print(f"{close} of {len(scores)} variants were within {WITHIN:.0%} of the best; base: {1 / best:.3f}")
    met = 0
    for seed, (seconds, search) in zip(seeds, budgeted, strict=True):
        share, quality = seconds / whole, fresh[search["finalists"][0]["variant"]] / best
        met += share <= SHARE and quality >= 1 - WITHIN
        print(
            f"seed {seed}: {quality:.3f} of the exhaustive best (target {1 - WITHIN}) "
            f"in {share:.3f} of the time (target {SHARE})"
        )
    print("the target is for the full space" if args.quick else f"target met by {met} of {len(seeds)} seeds")
    return 0 if args.quick or met == len(seeds) else 1


if __name__ == "__main__":
    sys.exit(main())
