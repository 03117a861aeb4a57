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

// A long column does not fit in registers. It would go to the stack, which the driver keeps for
// every thread that could be resident: hundreds of megabytes. It would also be slow to compile.
// The host defines LONG_COLUMN as 1 for one.

// Calls put(n, sum) with the Gaussian's sum around load(first + n), for N places along an axis that
// is mirrored at its ends. The whole warp must call it, with one `first`.
template <int N, typename Load, typename Put>
__device__ void smooth_column(const Real* weights, int first, int length, Load load, Put put) {
  if constexpr (!LONG_COLUMN) {
    Real values[N + 2 * RADIUS];
    load_mirrored(values, first - RADIUS, length, load);
#pragma unroll
    for (int n = 0; n < N; n++) put(n, gaussian(weights, values + RADIUS + n));
  } else {
    // The sums advance together, holding only the samples at one distance from each.
    const auto sample = [&](int n) { return Real(load(mirrored(first + n, length))); };
    Real before[N], after[N], sums[N];
#pragma unroll
    for (int n = 0; n < N; n++) {
      before[n] = sample(n - RADIUS), after[n] = sample(n + RADIUS);
      sums[n] = times(weights[RADIUS], before[n] + after[n]);
    }
#pragma unroll(WIDE ? 4 : 8)
    for (int far = RADIUS - 1; far >= 0; far--) {
#pragma unroll
      for (int n = 1; n < N; n++) before[n - 1] = before[n], after[N - n] = after[N - n - 1];
      before[N - 1] = sample(N - 1 - far), after[0] = sample(far);
#pragma unroll
      for (int n = 0; n < N; n++)
        sums[n] = plus(sums[n], weights[far], far ? before[n] + after[n] : before[n]);
    }
#pragma unroll
    for (int n = 0; n < N; n++) put(n, sums[n]);
  }
}
