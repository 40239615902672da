"""Pieces of LLVM IR for the kernels of both vendors."""

#: This variable of a debug kernel's binary holds its `abi.FAULT_RECORD`.
FAULT = "kernelfold_fault"
INDICES = [f"{name}.{axis}" for name in ("tid", "ctaid") for axis in "xyz"]


def fault_recorder(prefix: str, scope: str = "") -> str:
    """Return `@kernelfold_record(i32 status)`, which keeps the first error. It calls `prefix` + `INDICES`."""
    record = "[7 x i32]"

    def field(index: int) -> str:
        return (
            f"i32 addrspace(1)* getelementptr ({record}, {record} addrspace(1)* @{FAULT}, i32 0, i32 {index})"
        )

    return "\n".join(
        [
            f"@{FAULT} = addrspace(1) externally_initialized global {record} zeroinitializer, align 4",
            "define internal void @kernelfold_record(i32 %status) {",
            "  %raised = icmp sgt i32 %status, 0",
            "  br i1 %raised, label %claim, label %done",
            "claim:",
            f"  %exchange = cmpxchg {field(0)}, i32 0, i32 %status {scope} monotonic monotonic",
            "  %first = extractvalue { i32, i1 } %exchange, 1",
            "  br i1 %first, label %keep, label %done",
            "keep:",
            *(
                f'  %at{index} = call i32 @"{prefix}{name}"()\n  store i32 %at{index}, {field(index)}'
                for index, name in enumerate(INDICES, 1)
            ),
            "  br label %done",
            "done:",
            "  ret void",
            "}\n",
        ]
    )
