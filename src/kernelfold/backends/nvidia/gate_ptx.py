"""The kernel of gpu/gate.py, for NVIDIA."""

from kernelfold.backends.gpu.gate import PATIENCE_NS, SYMBOL

PTX = f"""
.version 7.0
.target sm_50
.address_size 64
.visible .entry {SYMBOL}(.param .u64 words, .param .u64 ticket)
{{
    .reg .u64 %address, %wanted, %seen, %deadline, %now;
    .reg .pred %closed, %waiting;
    ld.param.u64 %address, [words];
    ld.param.u64 %wanted, [ticket];
    mov.u64 %deadline, %globaltimer;
    add.u64 %deadline, %deadline, {PATIENCE_NS};
again:
    ld.volatile.u64 %seen, [%address];
    mov.u64 %now, %globaltimer;
    setp.lt.u64 %closed, %seen, %wanted;
    setp.lt.and.u64 %waiting, %now, %deadline, %closed;
    @%waiting bra again;
    @%closed st.volatile.u64 [%address+8], %wanted;
    ret;
}}
"""
