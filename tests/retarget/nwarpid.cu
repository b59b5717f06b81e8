// One scratch slot per resident warp. PTX promises %warpid < %nwarpid.
extern "C" __global__ void slot(int* o) {
  unsigned w, n, s;
  asm volatile("mov.u32 %0,%%warpid;" : "=r"(w)); asm("mov.u32 %0,%%nwarpid;" : "=r"(n)); asm volatile("mov.u32 %0,%%smid;" : "=r"(s));
  o[s * n + w] = n;
}
