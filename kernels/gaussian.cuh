// The Gaussian's sum, in the order that fixes its bits.
#pragma once
#include "pixel.cuh"

// The reference fuses these in float32 and not in float64.
__device__ inline float times(float weight, float value) { return __fmul_rn(weight, value); }
__device__ inline double times(double weight, double value) { return __dmul_rn(weight, value); }
__device__ inline float plus(float sum, float weight, float value) {
  return fmaf(weight, value, sum);
}
__device__ inline double plus(double sum, double weight, double value) {
  return sum + times(weight, value);
}

// The weighted sum around `centre`, from the outside in.
__device__ inline Real gaussian(const Real* weights, const Real* centre) {
  Real sum = times(weights[RADIUS], centre[-RADIUS] + centre[RADIUS]);
#pragma unroll
  for (int far = RADIUS - 1; far > 0; far--)
    sum = plus(sum, weights[far], centre[-far] + centre[far]);
  return plus(sum, weights[0], *centre);
}
