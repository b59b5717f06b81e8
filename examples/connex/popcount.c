#include "element.h"

int popcount(const wrapping *a, long n) {
    int count = 0;
    for (long i = 0; i < n; i++) count += __builtin_popcount(a[i]);
    return count;
}
