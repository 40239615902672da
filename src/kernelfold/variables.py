"""The names of the variables through which the driver, or a user, steers a program."""

MACHINES = ("cpu", "nvidia", "amd")

STORED_CACHE = "PROTEUS_USE_STORED_CACHE"
LAUNCH_BOUNDS = "PROTEUS_SPECIALIZE_LAUNCH_BOUNDS"
ARGS = "PROTEUS_SPECIALIZE_ARGS"
DIMS = "PROTEUS_SPECIALIZE_DIMS"
#: Whether a GPU's compiler also learns the range of each index. It has no column unless a sweep sets it.
DIMS_RANGE = "PROTEUS_SPECIALIZE_DIMS_RANGE"
#: Its name in Proteus from September to November 2025.
OLD_RANGE_NAME = "PROTEUS_SPECIALIZE_DIMS_ASSUME"
#: What a run says when its user turned launch bounds on where they have no meaning.
NO_LAUNCH_BOUNDS = f"{LAUNCH_BOUNDS} does nothing on the cpu back end"

#: Each switch has a CSV column.
SWITCH_COLUMNS = {
    STORED_CACHE: "StoredCache",
    LAUNCH_BOUNDS: "Bounds",
    ARGS: "RuntimeConstprop",
    DIMS: "SpecializeDims",
}

#: The spellings of early Proteus releases.
OLD_SWITCH_NAMES = {
    "ENV_PROTEUS_USE_STORED_CACHE": STORED_CACHE,
    "ENV_PROTEUS_SET_LAUNCH_BOUNDS": LAUNCH_BOUNDS,
    "PROTEUS_SET_LAUNCH_BOUNDS": LAUNCH_BOUNDS,
    "ENV_PROTEUS_SPECIALIZE_ARGS": ARGS,
    "ENV_PROTEUS_SPECIALIZE_DIMS": DIMS,
}

MODE = "KERNELFOLD_MODE"
MACHINE = "KERNELFOLD_MACHINE"
THREADS = "KERNELFOLD_THREADS"
CACHE_DIR = "PROTEUS_CACHE_DIR"
#: Limit of the stored cache, and of the build folder.
CACHE_MB = "KERNELFOLD_CACHE_MB"
BUILD = "KERNELFOLD_BUILD"
BUILD_DIR = "KERNELFOLD_BUILD_DIR"
REPORT = "KERNELFOLD_REPORT"
VERIFY = "KERNELFOLD_VERIFY"
TRACE = "KERNELFOLD_TRACE"
SAMPLE_COUNTS = "KERNELFOLD_SAMPLE_COUNTS"
#: 0 stops `kernelfold exec` from summarising what a script copies back.
DIGESTS = "KERNELFOLD_DIGESTS"
#: A script records all that it copies back in this folder.
RECORDING = "KERNELFOLD_RECORDING"
#: The driver asks for a paired process with this. It is a `PairingRequest` as JSON.
PAIRING = "KERNELFOLD_PAIRING"
#: 1 makes an untimed run report a digest of its launches and their input.
LAUNCH_DIGEST = "KERNELFOLD_LAUNCH_DIGEST"
#: The checkout, a revision's tree and kernelfold's own package, for sweep/comparing/revision_site.
REVISION = tuple(f"KERNELFOLD_REVISION_{name}" for name in ("OF", "TREE", "RUNTIME"))
COUNTERS = "KERNELFOLD_COUNTERS"
PROFILER = "KERNELFOLD_PROFILER"
NCU_OPTIONS = "KERNELFOLD_NCU_OPTIONS"
#: 0 times a GPU's launches without holding it back, and so with the host's delay.
HOLD = "KERNELFOLD_HOLD"
#: 1 under a tool that makes each launch wait for the kernel, so that a stream must not be held.
SERIALIZED = "KERNELFOLD_SERIALIZED"


#: 1 makes `auto` mode say why it does what it does.
EXPLAIN = "KERNELFOLD_EXPLAIN"
#: 1 makes `kf.install` do nothing.
DISABLE = "KERNELFOLD_DISABLE"
#: `kernelfold advise` has a program leave an account of its launches in this folder.
WATCH = "KERNELFOLD_WATCH"
#: Kernels run under the sanitiser, and each process leaves its findings in this folder.
SANITIZE = "KERNELFOLD_SANITIZE"
#: Launches are timed and counted, and each process leaves its account in this folder.
PROFILE = "KERNELFOLD_PROFILE"
#: The card for which a profile compiles. "none" stands for no card.
PROFILE_ARCH = "KERNELFOLD_PROFILE_ARCH"
#: Names the file of winners that `kf.parameter` loads.
TUNED = "KERNELFOLD_TUNED"
#: The scripts of setup/ install their tools in this folder.
TOOLS = "KERNELFOLD_TOOLS"
#: Narrows the cpu back end's instruction set, to compare the sets on one machine.
CPU_ISA = "KERNELFOLD_CPU_ISA"
#: "scalar" makes the cpu back end run every kernel a thread at a time.
CPU_PATH = "KERNELFOLD_CPU_PATH"
#: `kernelfold exec` tells the Python processes that its script starts what to fold.
INHERITED_CHOICES = "KERNELFOLD_INHERITED_CHOICES"
#: The libraries that have a stand-in in this process and its children, with commas between them.
STAND_INS = "KERNELFOLD_STAND_INS"
#: The value that a measured script gave to CUPY_SEED, by which its workers tell that from the user's.
OUR_CUPY_SEED = "KERNELFOLD_CUPY_SEED"
#: Numba's simulator takes the place of its compiler.
SIMULATOR = "NUMBA_ENABLE_CUDASIM"

#: The driver sets these for each run, so that no configuration or shell may.
SET_BY_THE_DRIVER = (
    MODE, MACHINE, CACHE_DIR, BUILD, BUILD_DIR, REPORT, VERIFY, TRACE, SAMPLE_COUNTS, COUNTERS, SERIALIZED,
    RECORDING, PAIRING, WATCH, SANITIZE, PROFILE, PROFILE_ARCH, INHERITED_CHOICES, LAUNCH_DIGEST,
)  # fmt: skip
