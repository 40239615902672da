"""Stand-ins for libcuda.so.1 and libamdhip64.so, which the vendors' real bindings load.

They run no kernel. They keep memory, and check each launch against the binary that was loaded. A library is
a few lines of C that pass every call to a Python class, and is only ever loaded into a child process.
"""

import importlib
import inspect
import os
import subprocess
from pathlib import Path

TESTS = Path(__file__).parents[2]
LIBRARIES = {"nvidia": ("libcuda.so.1", "cuda_driver"), "amd": ("libamdhip64.so", "hip_driver")}

_HEAD = """
#include <string.h>
extern int Py_IsInitialized(void), PyGILState_Ensure(void);
extern void PyGILState_Release(int), PyErr_Print(void), abort(void);
extern void *PyImport_ImportModule(const char *), *PyObject_GetAttrString(void *, const char *);
extern void *PyLong_AsVoidPtr(void *);

/* Once a benchmark sets this, the calls that a launch makes cost next to nothing, and check nothing. */
int is_quick;

static int answer_quickly(const char *name, long *arguments) {
    if (!strncmp(name, "cuLaunchKernel", 14) || !strcmp(name, "cuStreamWaitEvent")) return 1;
    if (!strcmp(name, "cuCtxGetCurrent")) return *(long *)*arguments = 0xC000, 1;
    if (!strcmp(name, "cuStreamGetCtx")) return *(long *)arguments[1] = 0xC000, 1;
    if (!strcmp(name, "cuCtxGetDevice")) return *(int *)*arguments = 0, 1;
    return 0;
}

static int forward(const char *name, long *arguments) {
    static int (*dispatch)(const char *, long *);
    if (is_quick && answer_quickly(name, arguments)) return 0;
    if (!Py_IsInitialized()) return 4; /* DEINITIALIZED */
    if (!dispatch) {
        int lock = PyGILState_Ensure();
        void *module = PyImport_ImportModule("%s");
        if (!module) { PyErr_Print(); abort(); }
        dispatch = PyLong_AsVoidPtr(PyObject_GetAttrString(module, "DISPATCH"));
        PyGILState_Release(lock);
    }
    return dispatch(name, arguments);
}
"""
_LOOKUP = """
static int absent(void) { return 801; /* NOT_SUPPORTED */ }

int cuGetProcAddress_v2(const char *name, void **found, int version, long flags, int *result) {
    *found = absent;
    if (!strcmp(name, "cuGetProcAddress")) *found = cuGetProcAddress_v2;
    %s
    if (result) *result = 0;
    return 0;
}
"""


def build(machine, folder):
    """Compile the library, and return the environment of a process that is to find it."""
    library, module = LIBRARIES[machine]
    card = importlib.import_module(f"{__name__}.{module}").card
    source = [_HEAD % f"{__name__}.{module}"]
    names = [name for name in dir(card) if name.startswith(card.PREFIX) and name[len(card.PREFIX)].isupper()]
    for name in names:
        arguments = [f"a{at}" for at in range(len(inspect.signature(getattr(card, name)).parameters))]
        parameters = ", ".join(f"long {argument}" for argument in arguments)
        values = ", ".join([*arguments, "0"])
        source.append(f'int {name}({parameters}) {{ return forward("{name}", (long[]){{{values}}}); }}')
    if machine == "nvidia":
        source.append(_LOOKUP % "".join(f'if (!strcmp(name, "{name}")) *found = {name};' for name in names))
    (folder / "lib").mkdir()
    command = [
        "cc",
        "-shared",
        "-fPIC",
        f"-Wl,-soname,{library}",
        "-x",
        "c",
        "-",
        "-o",
        folder / "lib" / library,
    ]
    subprocess.run(command, input="\n".join(source), text=True, check=True)
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PROTEUS_")}
    return inherited | {
        "LD_LIBRARY_PATH": os.pathsep.join(
            filter(None, [f"{folder}/lib", os.environ.get("LD_LIBRARY_PATH")])
        ),
        "PYTHONPATH": os.pathsep.join([str(TESTS), str(TESTS.parent / "src")]),
        "ROCM_PATH": str(folder),
        "XDG_CACHE_HOME": str(folder / "cache"),
        "KERNELFOLD_MACHINE": machine,
    }
