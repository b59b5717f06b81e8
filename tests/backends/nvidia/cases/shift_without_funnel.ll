; Without a funnel shift, the near and the far case are both computed from saturating shifts.
; after: legalize
; without: funnel_shift
target triple = "nvptx64-nvidia-cuda"
define ptx_kernel void @k(ptr %out, i64 %value, i64 %count) {
  %left = shl i64 %value, %count
  %right = ashr i64 %left, %count
  store i64 %right, ptr %out
  ret void
}
; expected:
; function k(%0: ptr, %1: i64, %2: i64)
; b0:
;   %3: i64 = native text=LDC.64 {0}, c[0x0][0x380], constant=(0, 896)
;   %4: i64 = native text=LDC.64 {0}, c[0x0][0x388], constant=(0, 904)
;   %5: i64 = native text=LDC.64 {0}, c[0x0][0x390], constant=(0, 912)
;   %6: i32, %7: i32 = split %4
;   %8: i32, %9: i32 = split %5
;   %10: i32 = shl %7, %8, saturating=True
;   %11: i32 = sub 32, %8
;   %12: i32 = lshr %6, %11, saturating=True
;   %13: i32 = or %10, %12
;   %14: i32 = sub %8, 32
;   %15: i32 = shl %6, %14, saturating=True
;   %16: i32 = shl %6, %8, saturating=True
;   %17: i1 = icmp %8, 32, condition=ugt
;   %18: i32 = select %17, %15, %13
;   %19: i32 = lshr %16, %8, saturating=True
;   %20: i32 = shl %18, %11, saturating=True
;   %21: i32 = or %19, %20
;   %22: i32 = ashr %18, %14, saturating=True
;   %23: i32 = ashr %18, %8, saturating=True
;   %24: i32 = select %17, %22, %21
;   call %3, %24, text=STG.E desc[UR36][{0}.64+0x0], {1}, access=global, packed=True
;   call %3, %23, text=STG.E desc[UR36][{0}.64+0x4], {1}, access=global, packed=True
;   return
