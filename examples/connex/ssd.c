#include "element.h"

// The sum of squared differences.
void ssd(element *restrict result, const element *a, const element *b, long n) {
    wrapping sum = 0;
    for (long i = 0; i < n; i++) {
        element difference = a[i] - b[i];
        sum += (wrapping)(difference * difference);
    }
    *result = sum;
}
