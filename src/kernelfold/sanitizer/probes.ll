; What a kernel calls to log its events. Names in braces are those of events.py.

; The log has its length, the address to which accesses out of bounds go instead, a bit for each of the kernel's
; arrays that it is safe to read, and the events.
%log = type { i64, ptr, i64, [0 x [3 x i64]] }
@kf_log = external global %log
declare void @kf_check(ptr) nounwind

; These hold what the last markers said. Only one thread runs at a time, and each statement says it anew.
@kf_site = internal global i64 0
@kf_index = internal global i64 0

define void @kf_at_site(i64 %site) {
  store i64 %site, ptr @kf_site
  store i64 0, ptr @kf_index
  ret void
}

define void @kf_at_index(i64 %packed) {
  store i64 %packed, ptr @kf_index
  ret void
}

define ptr @kf_sink() {
  %at = getelementptr %log, ptr @kf_log, i32 0, i32 1
  %sink = load ptr, ptr %at
  ret ptr %sink
}

define void @kf_event(i64 %kind, i1 %flag, i64 %size, i64 %first, i64 %second) {
start:
  %site = load i64, ptr @kf_site
  %wide.flag = zext i1 %flag to i64
  %at.flag = shl i64 %wide.flag, {FLAG_SHIFT}
  %at.site = shl i64 %site, {SITE_SHIFT}
  %at.size = shl i64 %size, {SIZE_SHIFT}
  %low = or i64 %kind, %at.flag
  %high = or i64 %at.site, %at.size
  %head = or i64 %low, %high
  %e0 = insertvalue [3 x i64] poison, i64 %head, 0
  %e1 = insertvalue [3 x i64] %e0, i64 %first, 1
  %e2 = insertvalue [3 x i64] %e1, i64 %second, 2
  %length = load i64, ptr @kf_log
  %place = getelementptr %log, ptr @kf_log, i32 0, i32 3, i64 %length
  store [3 x i64] %e2, ptr %place
  %longer = add i64 %length, 1
  store i64 %longer, ptr @kf_log
  %is.full = icmp eq i64 %longer, {CAPACITY}
  br i1 %is.full, label %check, label %done
check:
  call void @kf_check(ptr @kf_log) cold
  br label %done
done:
  ret void
}

define void @kf_access(i64 %kind, i1 %flag, i64 %size, ptr %address) {
  %number = ptrtoint ptr %address to i64
  %index = load i64, ptr @kf_index
  call void @kf_event(i64 %kind, i1 %flag, i64 %size, i64 %number, i64 %index)
  ret void
}

define void @kf_read_argument(i64 %array, i1 %flag, i64 %size, ptr %address) {
start:
  %safe.at = getelementptr %log, ptr @kf_log, i32 0, i32 2
  %safe = load i64, ptr %safe.at
  %shifted = lshr i64 %safe, %array
  %is.safe = trunc i64 %shifted to i1
  br i1 %is.safe, label %done, label %log
log:
  call void @kf_access(i64 {READ}, i1 %flag, i64 %size, ptr %address)
  br label %done
done:
  ret void
}

define void @kf_declare(ptr %array, i64 %size) {
  call void @kf_access(i64 {DECLARE}, i1 false, i64 %size, ptr %array)
  ret void
}

define void @kf_outside(i64 %index, i64 %extent, i64 %axis, i1 %is.last) {
  call void @kf_event(i64 {OUTSIDE}, i1 %is.last, i64 %axis, i64 %index, i64 %extent)
  ret void
}

define void @kf_raise(i64 %number) {
  call void @kf_event(i64 {RAISE}, i1 false, i64 0, i64 %number, i64 0)
  ret void
}

; Says which thread runs from here on. LLVM would take it that a warp operation leaves the log as it is.
define void @kf_run(i64 %kind, i1 %flag) {
  fence syncscope("singlethread") seq_cst
  %bx = call i32 @kf.ctaid.x()
  %by = call i32 @kf.ctaid.y()
  %bz = call i32 @kf.ctaid.z()
  %gx = call i32 @kf.nctaid.x()
  %gy = call i32 @kf.nctaid.y()
  %block = call i64 @kf_number(i32 %bx, i32 %by, i32 %bz, i32 %gx, i32 %gy)
  %tx = call i32 @kf.tid.x()
  %ty = call i32 @kf.tid.y()
  %tz = call i32 @kf.tid.z()
  %nx = call i32 @kf.ntid.x()
  %ny = call i32 @kf.ntid.y()
  %thread = call i64 @kf_number(i32 %tx, i32 %ty, i32 %tz, i32 %nx, i32 %ny)
  call void @kf_event(i64 %kind, i1 %flag, i64 0, i64 %block, i64 %thread)
  ret void
}

define i64 @kf_number(i32 %x, i32 %y, i32 %z, i32 %width, i32 %height) {
  %below = mul i32 %z, %height
  %row = add i32 %below, %y
  %wide.row = zext i32 %row to i64
  %wide.width = zext i32 %width to i64
  %wide.x = zext i32 %x to i64
  %before = mul i64 %wide.row, %wide.width
  %number = add i64 %before, %wide.x
  ret i64 %number
}

define void @kf_at_warp(i64 %operation, i32 %mask, i32 %source) {
  %wide.mask = zext i32 %mask to i64
  %wide.source = sext i32 %source to i64
  call void @kf_event(i64 {AT_WARP}, i1 false, i64 %operation, i64 %wide.mask, i64 %wide.source)
  fence syncscope("singlethread") seq_cst
  ret void
}

; The barriers inside it are not logged.
define i32 @kf_grid_sync(i64 %handle, i32 %flags) {
  call void @kf_event(i64 {AT_BARRIER}, i1 true, i64 0, i64 -1, i64 0)
  %status = call i32 @cudaCGSynchronize(i64 %handle, i32 %flags)
  call void @kf_run(i64 {PASS_BARRIER}, i1 true)
  ret i32 %status
}
