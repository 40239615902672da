; The memory that the files of this folder share. Python knows only what worker.py says of it.

%failure = type { i32, [3 x i32], [3 x i32] }          ; status, thread, block
%context = type { ptr, ptr, ptr, ptr }                 ; stack pointer, where to resume, two registers

; A thread of a block.
%fiber = type {
  %context,
  ptr,        ; 1 worker
  ptr,        ; 2 the next fiber of the ring
  i32,        ; 3 index
  i32         ; 4 what its last warp operation gave
}

%warp = type {
  i32,        ; 0 lanes that wait for others
  i32,        ; 1 lanes that have returned, or never were
  i32,        ; 2 lanes that wait to learn which are active
  [32 x i64], ; 3 the value that each lane offers
  [32 x i64], ; 4 what it asks for: a lane to read, or a value to look for
  [32 x i8]   ; 5 whether that is a lane to read
}

; A range of blocks that is being run.
%task = type {
  %context,   ; 0 where its code goes on
  %context,   ; 1 where its caller goes on
  ptr,        ; 2 worker
  ptr,        ; 3 entry
  ptr,        ; 4 launch
  i64,        ; 5 first block
  i64,        ; 6 end block
  i1          ; 7 whether it waits at the grid's barrier
}

%host = type {
  ptr,        ; 0 the top of its task's stack
  i64,        ; 1 a helper's thread
  i1,         ; 2 whether its task may be stopped now
  i64,        ; 3 the waits begun when it last paused
  i64,        ; 4 the times since then that all threads were pausing
  [3 x i64]
}

%worker = type {
  %failure,
  ptr,        ; 1 the memory for stacks, or on the vector path for frames
  ptr,        ; 2 pool
  i64,        ; 3 its place in the pool
  %host,      ; 4 this also keeps the next two, which other threads use, apart
  i64,        ; 5 the next block of its share
  i64,        ; 6 the end of its share
  [8 x i64],  ; 7 the last entry that used shared memory, and padding
  %context,   ; 8 the host thread's, while fibers run
  ptr,        ; 9 launch
  i64,        ; 10 first block
  i64,        ; 11 end block
  i32,        ; 12 fibers
  i32,        ; 13 fibers that have not returned
  i32,        ; 14 fibers at the barrier
  [32 x i32], ; 15 for each warp, one more than the number of the barrier at which it waits
  i32,        ; 16 the sum of their counts
  i32,        ; 17 that sum at the last barrier
  i32,        ; 18 barriers passed
  i32,        ; 19 blocks finished
  i32,        ; 20 switches since anything happened
  i32,        ; 21 whether the kernel has warp operations
  [32 x %warp],     ; 22
  [1024 x %fiber],  ; 23
  %task             ; 24
}
