; The low halves are compared without a sign, and the high halves take that as their flags.
; after: select
target triple = "nvptx64-nvidia-cuda"
define ptx_kernel void @k(ptr %out, i64 %a, i64 %b) {
  %less = icmp sle i64 %a, %b
  %word = zext i1 %less to i32
  store i32 %word, ptr %out
  ret void
}
; expected:
; b0:
;   LDC.64 %0, c[0x0][0x380]
;   LDC.64 %1, c[0x0][0x388]
;   LDC.64 %2, c[0x0][0x390]
;   ISETP.LE.U32.AND %p3, PT, %1[0:1], %2[0:1], PT
;   ISETP.LE.AND.EX %p4, PT, %1[1:2], %2[1:2], PT, %p3
;   SEL %5, RZ, 0x1, !%p4
;   STG.E desc[UR36][%0.64+0x0], %5
;   -> exit
