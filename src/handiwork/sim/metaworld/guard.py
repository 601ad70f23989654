"""Calling MuJoCo from compiled code, so that an error comes back instead of ending the process.

MuJoCo's error handler must not return. Like its Python bindings, we give each call a handler for
its own thread, which jumps back out with ``longjmp``. Numba cannot express that, so this is LLVM.
"""

import ctypes
import sys

import llvmlite.binding as llvm
from numba import types

from handiwork.sim.jit import assemble, load_code
from handiwork.sim.metaworld import capi  # noqa: F401  (loads the library)

MESSAGE_BYTES = 256
EXACT_SUBSTEPS = 5
FAILED, DIVERGED = 1, 2

# The handler gets only a message, and finds its thread's jump buffer under Python's `key`.
_CODE = """
%call = type {{ [128 x i64], i8* }}
declare i32 @_setjmp(i8*, i8*) returns_twice
declare void @{longjmp}(i8*, i32) noreturn
declare i8* @strncpy(i8*, i8*, i64)
declare i8* @PyThread_tss_get(i8*)
declare i32 @PyThread_tss_set(i8*, i8*)
declare void @_mjPRIVATE__set_tls_error_fn(void (i8*)*)
declare void @mj_step(i64, i64)
declare void @mj_forward(i64, i64)

define private void @handler(i8* %text) {{
  %buffer = call i8* @PyThread_tss_get(i8* inttoptr (i64 {key} to i8*))
  %state = bitcast i8* %buffer to %call*
  %slot = getelementptr %call, %call* %state, i32 0, i32 1
  %message = load i8*, i8** %slot
  call i8* @strncpy(i8* %message, i8* %text, i64 {length})
  call void @{longjmp}(i8* %buffer, i32 {failed})
  unreachable
}}

define i32 @handiwork_advance(i64 %model, i64 %data, i8* %fast, i64 %plan, i8* %message) {{
entry:
  %state = alloca %call, align 16
  %slot = getelementptr %call, %call* %state, i32 0, i32 1
  store i8* %message, i8** %slot
  %buffer = bitcast %call* %state to i8*
  call i32 @PyThread_tss_set(i8* inttoptr (i64 {key} to i8*), i8* %buffer)
  call void @_mjPRIVATE__set_tls_error_fn(void (i8*)* @handler)
  %failed = call i32 @_setjmp(i8* %buffer, i8* null) returns_twice
  %fresh = icmp eq i32 %failed, 0
  br i1 %fresh, label %choose, label %leave
choose:
  %exact = icmp eq i8* %fast, null
  br i1 %exact, label %step, label %other
other:
  %function = bitcast i8* %fast to i32 (i64, i64, i64)*
  %answer = call i32 %function(i64 %model, i64 %data, i64 %plan)
  br label %leave
step:
  %before = phi i64 [0, %choose], [%taken, %step]
  call void @mj_step(i64 %model, i64 %data)
  %taken = add i64 %before, 1
  %more = icmp slt i64 %taken, {substeps}
  br i1 %more, label %step, label %forward
forward:
  call void @mj_forward(i64 %model, i64 %data)
  br label %leave
leave:
  %status = phi i32 [%failed, %entry], [%answer, %other], [0, %forward]
  call void @_mjPRIVATE__set_tls_error_fn(void (i8*)* null)
  ret i32 %status
}}
"""

# `advance(model, data, fast, plan, message)` gives what `fast(model, data, plan)` does. With no
# such function it calls `mj_step` five times and then `mj_forward`, and gives 0. After an error it
# gives `FAILED`, with MuJoCo's text at `message`, and the data is of no more use.
advance = types.ExternalFunction("handiwork_advance", types.int32(*[types.intp] * 5))


def _define() -> None:
    key = ctypes.PYFUNCTYPE(ctypes.c_ssize_t)(("PyThread_tss_alloc", ctypes.pythonapi))()
    ctypes.pythonapi.PyThread_tss_create(ctypes.c_void_p(key))
    longjmp = "longjmp" if sys.platform == "win32" else "_longjmp"
    code = _CODE.format(
        key=key, longjmp=longjmp, length=MESSAGE_BYTES, failed=FAILED, substeps=EXACT_SUBSTEPS
    )
    llvm.add_symbol(advance.symbol, load_code(assemble(code), advance.symbol))


_define()
