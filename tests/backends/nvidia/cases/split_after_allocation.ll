; 64-bit moves, sums and selects get their registers whole, and are split afterwards.
; after: allocate split
target triple = "nvptx64-nvidia-cuda"
define ptx_kernel void @k(ptr %out, i64 %a, i64 %b, i1 %which) {
  %sum = add i64 %a, 4294967298
  %difference = sub i64 %a, %b
  %chosen = select i1 %which, i64 %sum, i64 %difference
  store volatile i64 %chosen, ptr %out
  store volatile i64 21474836486, ptr %out
  ret void
}
; expected:
; b0:
;   LDC.64 R2, c[0x0][0x388]
;   LDC.64 R4, c[0x0][0x390]
;   LDC.U8 R0, c[0x0][0x398]
;   LDC.64 R6, c[0x0][0x380]
;   MOV R10, 0x6
;   MOV R11, 0x5
;   add.64 R8, P0, R2, 0x100000002
;   subtract.64 R2, P0, R2, R4
;   LOP3.LUT P0, RZ, R0, 0x1, RZ, 0xc0, !PT
;   select.64 R2, R8, R2, P0
;   STG.E.STRONG.SYS desc[UR36][R6.64+0x0], R2
;   STG.E.STRONG.SYS desc[UR36][R6.64+0x4], R3
;   STG.E.STRONG.SYS desc[UR36][R6.64+0x0], R10
;   STG.E.STRONG.SYS desc[UR36][R6.64+0x4], R11
;   -> exit
; b0:
;   LDC.64 R2, c[0x0][0x388]
;   LDC.64 R4, c[0x0][0x390]
;   LDC.U8 R0, c[0x0][0x398]
;   LDC.64 R6, c[0x0][0x380]
;   MOV R10, 0x6
;   MOV R11, 0x5
;   IADD3 R8, P0, PT, R2, 0x2, RZ
;   IADD3.X R9, PT, PT, R3, 0x1, RZ, P0, !PT
;   IADD3 R2, P0, PT, R2, -R4, RZ
;   IADD3.X R3, PT, PT, R3, ~R5, RZ, P0, !PT
;   LOP3.LUT P0, RZ, R0, 0x1, RZ, 0xc0, !PT
;   SEL R2, R8, R2, P0
;   SEL R3, R9, R3, P0
;   STG.E.STRONG.SYS desc[UR36][R6.64+0x0], R2
;   STG.E.STRONG.SYS desc[UR36][R6.64+0x4], R3
;   STG.E.STRONG.SYS desc[UR36][R6.64+0x0], R10
;   STG.E.STRONG.SYS desc[UR36][R6.64+0x4], R11
;   -> exit
