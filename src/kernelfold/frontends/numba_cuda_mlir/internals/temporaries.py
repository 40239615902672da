"""Freeing the arrays that expressions make. The package allocates them, and without NRT never frees them.

Each allocation starts with the address of the one before, and a thread frees its chain as it returns.
"""

import re

from kernelfold.compiler.ir import reader

_DEFINITIONS = """
declare void @"free"(i8* %"memory")

define internal i8* @"chained_malloc"(i8** %"chain", i64 %"size") alwaysinline
{
start:
  %"whole" = add i64 %"size", 16
  %"memory" = call i8* @"malloc"(i64 %"whole")
  %"link" = bitcast i8* %"memory" to i8**
  %"last" = load i8*, i8** %"chain"
  store i8* %"last", i8** %"link"
  store i8* %"memory", i8** %"chain"
  %"data" = getelementptr i8, i8* %"memory", i64 16
  ret i8* %"data"
}

define internal void @"free_chain"(i8** %"chain") alwaysinline
{
start:
  %"first" = load i8*, i8** %"chain"
  br label %"test"
test:
  %"memory" = phi i8* [ %"first", %"start" ], [ %"next", %"release" ]
  %"is.end" = icmp eq i8* %"memory", null
  br i1 %"is.end", label %"done", label %"release"
release:
  %"link" = bitcast i8* %"memory" to i8**
  %"next" = load i8*, i8** %"link"
  call void @"free"(i8* %"memory")
  br label %"test"
done:
  ret void
}
"""
_START = '  %"chain" = alloca i8*\n  store i8* null, i8** %"chain"\n'


def freed_on_return(module: str) -> str:
    def freeing(kernel: re.Match[str]) -> str:
        head, body = kernel.groups()
        body = body.replace('call i8* @"malloc"(', 'call i8* @"chained_malloc"(i8** %"chain", ')
        body = reader.rewrite(
            body, lambda line: ['call void @"free_chain"(i8** %"chain")', "ret void"], "ret"
        )
        return head + _START + body

    if '@"malloc"' not in module or '@"free"' in module:
        return module
    return re.sub(r"(?ms)^(define ptx_kernel .*?\n\{\n[^\n]*\n)(.*?^\})", freeing, module) + _DEFINITIONS
