"""Plays nsys, ncu, rocprofv3 or rocprof, as its first argument says, for a GPU that $STAND_IN describes.

It runs the program, as the tool would, and reports the launches that it was told of. kernelfold's own test
kernel needs a GPU, so that program is not run.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import time
from pathlib import Path

GPU = json.loads(os.environ["STAND_IN"])
NAME, ARGS = sys.argv[1], sys.argv[2:]
PROBING = any("probe.py" in each for each in ARGS) or (
    Path("program.sh").exists() and "probe.py" in Path("program.sh").read_text()
)
LAUNCHES = [["probe", 1]] if PROBING else GPU["launches"]
if ARGS == ["--help"]:
    sys.exit(print("--clock-control", "" if GPU.get("old") else "--pipeline-boost-state"))
with open(GPU["log"], "a") as log:
    print(json.dumps([NAME, PROBING, ARGS]), file=log)
if PROBING and "environment" in GPU:
    Path(GPU["environment"]).write_text(json.dumps(dict(os.environ)))


def parse(args, *options, flags=()):
    parser = argparse.ArgumentParser(allow_abbrev=NAME == "ncu")
    for option in options:
        parser.add_argument(option)
    for flag in flags:
        parser.add_argument(flag, action="store_true")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    return parser.parse_args(args)


def run(command):
    if not PROBING and (code := subprocess.call(command)):
        sys.exit(code)


def write(path, rows):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows(rows)


def nsys():
    options = ("-t", "-s", "--cpuctxsw", "--cuda-graph-trace", "-f", "-o", "-r")
    args = parse(ARGS[1:], *options, "--force-export", "--force-overwrite")
    if ARGS[0] == "profile":
        run(args.command)
        Path(args.o.replace("%%", "%") + ".nsys-rep").touch()
        return
    if args.r != GPU.get("report", "cuda_gpu_trace"):
        print(f"ERROR: Report '{args.r}' could not be found.")
        return
    rows = [["Start (ns)", "Duration (ns)", "GrdX", "GrdY", "GrdZ", "BlkX", "BlkY", "BlkZ", "Name"]]
    rows.append([0, 10**6, *[""] * 6, "[CUDA memcpy Host-to-Device]"])
    write(f"{args.o}_{args.r}.csv", rows + [[0, ns, 4, 1, 1, 64, 1, 1, name] for name, ns in LAUNCHES])


def ncu():
    if ARGS[0] == "--import":
        sys.stdout.write(Path(ARGS[1]).read_text())
        return
    if ARGS == ["--clock-control", "reset"]:
        return
    options = ("--target-processes", "--clock-control", "--cache-control", "--launch-count", "--log-file")
    options += ("--pipeline-boost-state", "--config-file-path")
    args = parse([each for each in ARGS if each[0] != "@"], *options, "-o", "--metrics", flags=["-f"])
    run(args.command)
    metrics, error = args.metrics.split(","), GPU.get("error")
    if GPU.get("mig") and args.clock_control != "none":
        error = "Cannot lock GPU clock frequencies on MIG!"
    for name in set(metrics) & set(GPU.get("refused", [])):
        error = "Failed to find metric regex:^" + name.replace(".", r"\.") + r"\.(sum|min|max|avg)$"
    Path(args.log_file).write_text(f"==ERROR== {error}\n" if error else "")
    if error or not LAUNCHES:
        sys.exit(bool(error))
    known = [name for name in metrics[1:] if name not in GPU.get("unknown", [])]
    rows = [["ID", "Kernel Name", "Block Size", "Grid Size", metrics[0], *known], ["", "", "", "", "ns"]]
    for index, (name, ns) in enumerate(LAUNCHES[: int(args.launch_count or 99)]):
        rows.append([index, name, "(64, 1, 1)", "(4, 1, 1)", ns, *[ns + 7] * len(known)])
    write(args.o + ".ncu-rep", rows)


def counters(args):
    names = Path(args.i).read_text().removeprefix("pmc:").split() if args.i else []
    if len(names) > GPU.get("most", 8) and "hangs" in GPU:
        Path(GPU["hangs"]).write_text(str(os.getpid()))
        time.sleep(60)
    if len(names) > GPU.get("most", 8) or set(names) & set(GPU.get("refused", [])):
        sys.exit("Unable to find all counters")
    return names


def count(name, ns):
    return 0 if name in GPU.get("stuck", []) else ns + len(name)


def rocprofv3():
    args = parse(ARGS, "-i", "--output-format", "-d", "-o", flags=["--kernel-trace"])
    assert args.command[0] == "--" and args.output_format == "csv"
    names = counters(args)
    run(args.command[1:])
    stem = args.o.replace("%pid%", "7")
    head = ["Dispatch_Id", "Kernel_Name", "Start_Timestamp", "End_Timestamp"]
    if names:
        rows = [
            [index, kernel, 1, 10**9, name, count(name, ns)]
            for index, (kernel, ns) in enumerate(LAUNCHES[GPU.get("fewer", 0) * (not PROBING) :])
            for name in names
        ]
        write(
            f"{args.d}/pmc_1/{stem}_counter_collection.csv", [[*head, "Counter_Name", "Counter_Value"], *rows]
        )
        return
    head += [f"{size}_Size_{axis}" for size in ("Grid", "Workgroup") for axis in "XYZ"]
    rows = [[index, name, 1, 1 + ns, 256, 1, 1, 64, 1, 1] for index, (name, ns) in enumerate(LAUNCHES)]
    write(f"{args.d}/{stem}_kernel_trace.csv", [head, *reversed(rows)])
    write(f"{args.d}/run_8_kernel_trace.csv", [head])


def rocprof():
    args = parse(ARGS, "-i", "--timestamp", "-o")
    names = counters(args)
    run(["sh", "-c", " ".join(args.command)])
    rows = [["Index", "KernelName", "gpu-id", "grd", "wgr", *(names or ["BeginNs", "EndNs"])]]
    for index, (kernel, ns) in enumerate(LAUNCHES):
        rows.append(
            [index, f"{kernel}.kd", 0, 256, 64, *([count(name, ns) for name in names] or [1, 1 + ns])]
        )
    write(args.o, rows)


globals()[NAME]()
