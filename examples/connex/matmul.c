#include "element.h"

// c = a * transpose(b), where a has `rows` rows, b has `columns` rows, and all rows have `depth` elements.
void matmul(element *restrict c, const element *a, const element *b, long rows, long columns, long depth) {
    for (long i = 0; i < rows; i++)
        for (long j = 0; j < columns; j++) {
            wrapping sum = 0;
            for (long k = 0; k < depth; k++) sum += (wrapping)(a[i * depth + k] * b[j * depth + k]);
            c[i * columns + j] = sum;
        }
}
