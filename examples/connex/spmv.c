#include "element.h"

// y += A x, with A in ELLPACK form: entry k of row r is values[k * rows + r], in column columns[k * rows + r].
void spmv(element *restrict y, const element *values, const short *columns, const element *x, long rows, long entries) {
    for (long k = 0; k < entries; k++)
        for (long r = 0; r < rows; r++) y[r] += values[k * rows + r] * x[columns[k * rows + r]];
}
