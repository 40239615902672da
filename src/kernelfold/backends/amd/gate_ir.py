"""The kernel of gpu/gate.py, for AMD."""

from kernelfold.backends.amd.entry import MODULE_FLAGS
from kernelfold.backends.gpu.gate import PATIENCE_NS, SYMBOL

#: The steady counter runs at 100 MHz. On the cards where it is slower, the gate is more patient.
_NANOSECONDS_A_TICK = 10

IR = f"""
define protected amdgpu_kernel void @{SYMBOL}(ptr addrspace(1) %words, i64 %ticket) {{
start:
  %began = call i64 @llvm.readsteadycounter()
  br label %again
again:
  %seen = load atomic volatile i64, ptr addrspace(1) %words monotonic, align 8
  %closed = icmp ult i64 %seen, %ticket
  br i1 %closed, label %wait, label %done
wait:
  %now = call i64 @llvm.readsteadycounter()
  %waited = sub i64 %now, %began
  %patient = icmp ult i64 %waited, {PATIENCE_NS // _NANOSECONDS_A_TICK}
  br i1 %patient, label %again, label %expire
expire:
  %second = getelementptr i64, ptr addrspace(1) %words, i64 1
  store atomic volatile i64 %ticket, ptr addrspace(1) %second monotonic, align 8
  br label %done
done:
  ret void
}}
{MODULE_FLAGS}
"""
