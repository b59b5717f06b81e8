/* Stands in for the CUDA runtime: writes each fatbin that is registered to standard output. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

struct wrapper {
    uint32_t magic, version;
    const uint64_t *fatbin;
    const void *linked;
};

void **__cudaRegisterFatBinary(const struct wrapper *wrapper) {
    static void *handle;
    if (wrapper->magic != 0x466243B1 || (uintptr_t)wrapper->fatbin % 8) abort();
    fwrite(wrapper->fatbin, 1, 16 + wrapper->fatbin[1], stdout);
    fflush(stdout);
    return &handle;
}
