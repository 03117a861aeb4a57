// sqrt(gx^2 + gy^2) with the bits that float64 gives, but nearly always without it: a GeForce runs
// float64 at 1/64 of its rate.
#pragma once

// The definition, for two gradients or three.
template <int AXES>
__device__ float magnitude(const float (&g)[AXES]) {
  double sum = double(g[0]) * g[0];
  for (int axis = 1; axis < AXES; axis++) sum += double(g[axis]) * g[axis];
  return sqrt(sum);
}

// One Newton step on the exact sum of squares, taken a little short and a little long, brackets the
// root. Returns false for the few in a million where the two round differently, and where squares
// underflow, or overflow to give NaN.
__device__ inline bool quick_magnitude(float gx, float gy, float& value) {
  const float large = fmaxf(fabsf(gx), fabsf(gy)), small = fminf(fabsf(gx), fabsf(gy));
  const float square = __fmul_rn(large, large), sum = fmaf(small, small, square);
  const float lost = fmaf(large, large, -square) + fmaf(small, small, square - sum);
  float inverse;  // finite even where the sum is zero
  asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(sum + 0x1p-120f));
  const float root = __fmul_rn(sum, inverse);
  const float twice_the_step = (fmaf(-root, root, sum) + lost) * inverse;
  value = fmaf(twice_the_step, 0.5f - 0x1p-19f, root);
  const bool same = value == fmaf(twice_the_step, 0.5f + 0x1p-19f, root);
  const bool hole = HOLES && (isnan(gx) | isnan(gy));
  if (hole) value = missing();
  return hole | (same & (EXACT | (large > 0x1p-40f) | (large == 0)));
}
