"""The helpers for arrays that Numba has in CUDA C++."""

# Takes the rank, shape and strides; the new rank, shape and strides (its output); the item size; and whether
# the order is Fortran's. Gives 0 if it would take a copy. Numba has checked that the sizes agree.
#
# From the fastest axis on, a run is `%left` elements `%stride` apart. A new axis that divides the run is
# cut from it. Otherwise the run takes in the next old axis, which must continue it unless it is used up.
_RESHAPE = """
    %fortran = icmp ne i32 %h, 0
    br label %scan
scan:
    %axis = phi i64 [ 0, %start ], [ %axis.next, %measure ]
    %empty = phi i1 [ false, %start ], [ %empty.next, %measure ]
    %scanned = icmp eq i64 %axis, %a
    br i1 %scanned, label %next, label %measure
measure:
    %length.at = getelementptr i64, ptr %b, i64 %axis
    %length = load i64, ptr %length.at
    %zero = icmp eq i64 %length, 0
    %empty.next = or i1 %empty, %zero
    %axis.next = add i64 %axis, 1
    br label %scan
next:
    %old = phi i64 [ 0, %scan ], [ %old, %cut ], [ %old.next, %extend ]
    %new = phi i64 [ 0, %scan ], [ %new.next, %cut ], [ %new, %extend ]
    %left = phi i64 [ 1, %scan ], [ %rest, %cut ], [ %longer, %extend ]
    %stride = phi i64 [ %g, %scan ], [ %wider, %cut ], [ %kept, %extend ]
    %finished = icmp eq i64 %new, %d
    br i1 %finished, label %yes, label %decide
decide:
    %new.next = add i64 %new, 1
    %new.back = sub i64 %d, %new.next
    %to = select i1 %fortran, i64 %new, i64 %new.back
    %wanted.at = getelementptr i64, ptr %e, i64 %to
    %wanted.any = load i64, ptr %wanted.at
    %wanted = select i1 %empty, i64 1, i64 %wanted.any
    %divisor = call i64 @llvm.umax.i64(i64 %wanted, i64 1)
    %rest = udiv i64 %left, %divisor
    %whole = mul i64 %rest, %wanted
    %divides = icmp eq i64 %whole, %left
    br i1 %divides, label %cut, label %look
cut:
    %result.at = getelementptr i64, ptr %f, i64 %to
    store i64 %stride, ptr %result.at
    %wider = mul i64 %stride, %wanted
    br label %next
look:
    %exhausted = icmp eq i64 %old, %a
    br i1 %exhausted, label %no, label %extend
extend:
    %old.next = add i64 %old, 1
    %old.back = sub i64 %a, %old.next
    %from = select i1 %fortran, i64 %old, i64 %old.back
    %size.at = getelementptr i64, ptr %b, i64 %from
    %size = load i64, ptr %size.at
    %step.at = getelementptr i64, ptr %c, i64 %from
    %step = load i64, ptr %step.at
    %longer = mul i64 %left, %size
    %fresh = icmp eq i64 %left, 1
    %kept = select i1 %fresh, i64 %step, i64 %stride
    %end = mul i64 %kept, %left
    %continues = icmp eq i64 %step, %end
    %single = icmp eq i64 %size, 1
    %fits = or i1 %continues, %single
    br i1 %fits, label %next, label %no
yes:
    ret i32 1
no:
    ret i32 0"""

# With NUMBA_CUDA_ENABLE_NRT=1, a kernel may allocate. Each allocation belongs to one thread, and has its
# count of references in the cache line before its data. Other arrays have a null in place of that.
_ALLOCATE = """
    %padded = add i64 %a, 127
    %size = and i64 %padded, -64
    %memory = call ptr @kf_allocate(i64 %size)
    %failed = icmp eq ptr %memory, null
    br i1 %failed, label %done, label %count
count:
    store i64 1, ptr %memory
    br label %done
done:
    ret ptr %memory"""
# It clears the memory, since a kernel that reads it first would otherwise answer differently from run to run.
_MALLOC = """
    %padded = add i64 %a, 64
    %size = and i64 %padded, -64
    %memory = call ptr @kf_allocate(i64 %size)
    %failed = icmp eq ptr %memory, null
    %cleared = select i1 %failed, i64 0, i64 %size
    call void @llvm.memset.p0.i64(ptr %memory, i8 0, i64 %cleared, i1 false)
    ret ptr %memory"""
_COUNT = """
    %uncounted = icmp eq ptr %a, null
    br i1 %uncounted, label %done, label %count
count:
    %before = load i64, ptr %a
    %after = add i64 %before, {}
    store i64 %after, ptr %a
    %unused = icmp eq i64 %after, 0
    br i1 %unused, label %release, label %done
release:
    call void @kf_free(ptr %a)
    br label %done
done:
    ret void"""

_BODIES = {
    "numba_attempt_nocopy_reshape": _RESHAPE,
    "NRT_MemInfo_alloc_aligned": _ALLOCATE,
    "NRT_MemInfo_data_fast": "%data = getelementptr i8, ptr %a, i64 64\nret ptr %data",
    "malloc": _MALLOC,
    "free": "call void @kf_free(ptr %a)\nret void",
    "NRT_incref": _COUNT.format(1),
    "NRT_decref": _COUNT.format(-1),
}


def body(name: str, result: str, parameters: list[str]) -> str | None:
    return _BODIES.get(name)
