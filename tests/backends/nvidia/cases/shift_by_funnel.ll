; A 64-bit shift is two funnel shifts.
; after: select
target triple = "nvptx64-nvidia-cuda"
define ptx_kernel void @k(ptr %out, i64 %value, i64 %count) {
  %left = shl i64 %value, %count
  %right = ashr i64 %left, %count
  store i64 %right, ptr %out
  ret void
}
; expected:
; b0:
;   LDC.64 %0, c[0x0][0x380]
;   LDC.64 %1, c[0x0][0x388]
;   LDC.64 %2, c[0x0][0x390]
;   SHF.L.U64 %3, %1[0:1], %2[0:1], RZ
;   SHF.L.U64.HI %4, %1[0:1], %2[0:1], %1[1:2]
;   SHF.R.S64 %5, %3, %2[0:1], %4
;   SHF.R.S64.HI %6, RZ, %2[0:1], %4
;   STG.E desc[UR36][%0.64+0x0], %5
;   STG.E desc[UR36][%0.64+0x4], %6
;   -> exit
