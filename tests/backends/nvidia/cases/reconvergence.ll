; A divergent loop is enclosed by BSSY and BSYNC, and the shuffle after it gathers its lanes.
; after: emit
target triple = "nvptx64-nvidia-cuda"
define ptx_kernel void @k(ptr %out) {
start:
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  br label %loop
loop:
  %n = phi i32 [%thread, %start], [%next, %loop]
  %next = add i32 %n, 7
  %more = icmp ult i32 %next, 20
  br i1 %more, label %loop, label %done
done:
  %other = call i32 @llvm.nvvm.shfl.sync.bfly.i32(i32 -1, i32 %next, i32 1, i32 31)
  store i32 %other, ptr %out
  ret void
}
; expected:
; LDC R1, c[0x0][0x37c]
; LDCU.64 UR36, c[0x0][0x358]
; LDC.64 R2, c[0x0][0x380]
; S2R R0, SR_TID.X
; BSSY B0, 0x90
; IADD3 R0, PT, PT, R0, 0x7, RZ
; ISETP.LT.U32.AND P0, PT, R0, 0x14, PT
; @P0 BRA 0x50
; BSYNC B0
; WARPSYNC.ALL
; SHFL.BFLY PT, R0, R0, 0x1, 0x1f
; STG.E desc[UR36][R2.64], R0
; EXIT
; BRA 0xd0
