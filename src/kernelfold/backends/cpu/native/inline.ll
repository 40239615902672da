; Compiled into each kernel of the vector path that has barriers.

; Where fibers wait at nothing but barriers, and count nothing, a barrier is one turn of the ring: by the time
; it comes round, every other fiber has come to its next barrier or returned. `stamp` has the number of
; barriers so far above twelve bits for the site, which must be the same as any other fiber's with that number.
define internal void @kf.take_turns(ptr %worker, ptr %me, i32 %stamp) alwaysinline {
  %stamp.at = getelementptr %worker, ptr %worker, i32 0, i32 15
  %idle.at = getelementptr %worker, ptr %worker, i32 0, i32 20
  %next.at = getelementptr %fiber, ptr %me, i32 0, i32 2
  %theirs = load i32, ptr %stamp.at
  %difference = xor i32 %theirs, %stamp
  %less = sub i32 %difference, 1
  %is.astray = icmp ult i32 %less, 4095
  br i1 %is.astray, label %astray, label %turn
astray:
  call void @kf_abandon(ptr %me, i32 -101)
  unreachable
turn:
  store i32 %stamp, ptr %stamp.at
  store i32 0, ptr %idle.at
  %next = load ptr, ptr %next.at
  call void @switch(ptr %me, ptr %next)
  ret void
}
