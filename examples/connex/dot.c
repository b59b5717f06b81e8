#include "element.h"

void dot(element *restrict result, const element *a, const element *b, long n) {
    wrapping sum = 0;
    for (long i = 0; i < n; i++) sum += (wrapping)(a[i] * b[i]);
    *result = sum;
}
