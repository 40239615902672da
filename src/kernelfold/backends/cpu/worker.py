"""How Python, the native support code and a compiled kernel meet.

A kernel's object defines `void kf_entry(launch, worker, first block, end block)`. `launch` points at the
header below and then the packed slots. `worker` is the private memory of one host thread,
or in a cooperative grid of one block.
"""

import struct

ENTRY = "kf_entry"
HEADER_FIELDS = ("nctaid.x", "nctaid.y", "nctaid.z", "ntid.x", "ntid.y", "ntid.z", "shared.bytes")
HEADER = struct.Struct("7I4x")

#: A worker's memory starts with the record of its first fault. The address of its stacks or frames follows.
STACKS_OFFSET = 32
#: Offset of the top of the stack on which the worker runs blocks.
OWN_STACK_OFFSET = 56
#: Offset of the address of the last entry that used shared memory.
LAST_USER_OFFSET = 136
#: The block's shared memory comes after the structures of native/*.ll.
SHARED_OFFSET = 192 << 10
#: Readable bytes on both sides of shared memory.
SHARED_MARGIN = 16 << 10
#: Then come the values that threads carry from one stage of a kernel to the next.
CARRIED_OFFSET = 448 << 10
WORKER_BYTES = 1 << 20
