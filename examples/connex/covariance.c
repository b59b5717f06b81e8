#include "element.h"

// Each row of `data` holds the samples of one variable, and loses its mean.
void covariance(element *restrict result, element *restrict data, long variables, long samples) {
    for (long i = 0; i < variables; i++) {
        element *row = data + i * samples;
        wrapping sum = 0;
        for (long k = 0; k < samples; k++) sum += (wrapping)row[k];
        element mean = (element)sum / (element)samples;
        for (long k = 0; k < samples; k++) row[k] -= mean;
    }
    for (long i = 0; i < variables; i++)
        for (long j = 0; j <= i; j++) {
            wrapping sum = 0;
            for (long k = 0; k < samples; k++) sum += (wrapping)(data[i * samples + k] * data[j * samples + k]);
            result[i * variables + j] = result[j * variables + i] = (element)sum / (element)(samples - 1);
        }
}
