; Only a constant level of zero folds into the instruction.
; after: select
target triple = "nvptx64-nvidia-cuda"
define ptx_kernel void @k(ptr %out, i64 %image, float %x, float %y) {
  %first = call {float, float, float, float} @llvm.nvvm.tex.unified.2d.level.v4f32.f32(i64 %image, float %x, float %y, float 0.0)
  %red = extractvalue {float, float, float, float} %first, 0
  %second = call {float, float, float, float} @llvm.nvvm.tex.unified.2d.level.v4f32.f32(i64 %image, float %red, float %y, float 1.0)
  %blue = extractvalue {float, float, float, float} %second, 2
  store float %blue, ptr %out
  ret void
}
; expected:
; b0:
;   LDC.64 %0, c[0x0][0x380]
;   LDC %1, c[0x0][0x390]
;   LDC %2, c[0x0][0x394]
;   MOV %3[0:1], %1
;   MOV %3[1:2], %2
;   TEX.LZ RZ, %4, %3, UR40, 2D, 0x1
;   MOV %5[0:1], %4
;   MOV %5[1:2], %2
;   MOV %6, 0x3f800000
;   TEX.LL RZ, %7, %5, %6, UR40, 2D, 0x4
;   STG.E desc[UR36][%0.64+0x0], %7
;   -> exit
