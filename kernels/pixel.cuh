// What every kernel shares: the job it is given, and the arithmetic of one pixel.
//
// The host compiles one variant at a time, and defines
//   SOURCE, RESULT   the sample types: short, unsigned short or float
//   VALUE            L1, L2, X, Y or IMAGE
//   POOLED           1 if each result stands for a block of pixels, else 0
//   THREADS          threads in a block
//   SPAN, ROWS       the source columns and rows that a block takes at a time
#pragma once

using Source = SOURCE;
using Result = RESULT;

enum Value { L1, L2, X, Y, IMAGE };

constexpr bool FLOAT_SOURCE = sizeof(Source) == 4;
constexpr bool FLOAT_RESULT = sizeof(Result) == 4;

// Pitches and strides count samples, not bytes. blockIdx.z is the frame.
struct Job {
  const Source* source;
  Result* result;
  unsigned long long texture;
  long long source_stride, result_stride;
  unsigned source_pitch, result_pitch;
  int width, height;             // of the source
  int left, top, right, bottom;  // the region, in source pixels
  int step;
  float strength, black;

  // Rows and columns outside the frame replicate its edge.
  __device__ unsigned row(int y) const { return min(max(y, 0), height - 1); }
  __device__ unsigned column(int x) const { return min(max(x, 0), width - 1); }

  __device__ const Source* source_row(int y) const {
    return source + blockIdx.z * source_stride + size_t(row(y)) * source_pitch;
  }
  __device__ Result* result_row(unsigned y) const {
    return result + blockIdx.z * result_stride + size_t(y) * result_pitch;
  }
  __device__ float sample(int x, int y) const { return source_row(y)[column(x)]; }

  // The first source pixel of this block's tile.
  __device__ int2 tile(int columns, int rows) const {
    return {left + int(blockIdx.x) * columns, top + int(blockIdx.y) * rows};
  }
};

// One bit pattern for every NaN, and the one that NumPy uses.
__device__ inline float missing() { return __int_as_float(0x7fc00000); }

// Three differences weighted 1 2 1. Integer samples are exact however they are summed; for
// floats the intrinsic forbids a fused multiply-add, which overflows differently.
__device__ inline float weighted(float a, float b, float c) {
  return FLOAT_SOURCE ? (a + c) + __fmul_rn(2, b) : fmaf(2, b, a + c);
}

__device__ inline float magnitude(float gx, float gy) {
  return sqrt(double(gx) * gx + double(gy) * gy);
}

// The same for whole numbers below 2^18, without float64, which is slow on most GPUs. One Newton
// step on the exact sum of squares, taken a little short and a little long, brackets the root.
// Returns false for the few in a million where the two round differently.
__device__ inline bool quick_magnitude(float gx, float gy, float& value) {
  const float large = fmaxf(fabsf(gx), fabsf(gy)), small = fminf(fabsf(gx), fabsf(gy));
  const float square = __fmul_rn(large, large), sum = fmaf(small, small, square);
  const float lost = fmaf(large, large, -square) + fmaf(small, small, square - sum);
  float inverse;  // finite even where the sum is zero
  asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(sum + 0x1p-60f));
  const float root = __fmul_rn(sum, inverse), residue = fmaf(-root, root, sum) + lost;
  const float twice_the_step = residue * inverse;
  value = fmaf(twice_the_step, 0.5f - 0x1p-19f, root);
  return value == fmaf(twice_the_step, 0.5f + 0x1p-19f, root);
}

// The edge values of N pixels side by side, from their three rows of N + 2 samples.
template <int N>
__device__ void edges(const float* up, const float* mid, const float* down, float* values) {
  float gx[N], gy[N];
  bool settled = !FLOAT_SOURCE;
  for (int i = 0; i < N; i++) {
    gx[i] = weighted(up[i + 2] - up[i], mid[i + 2] - mid[i], down[i + 2] - down[i]);
    gy[i] = weighted(down[i] - up[i], down[i + 1] - up[i + 1], down[i + 2] - up[i + 2]);
    if (VALUE == L1) values[i] = fabsf(gx[i]) + fabsf(gy[i]);
    else if (VALUE != L2) values[i] = VALUE == X ? gx[i] : gy[i];
    else if (!FLOAT_SOURCE) settled &= quick_magnitude(gx[i], gy[i], values[i]);
  }
  if (VALUE == L2 && !settled)
    for (int i = 0; i < N; i++) values[i] = magnitude(gx[i], gy[i]);
  // A missing sample spreads through the sums by itself, unless its weight is zero.
  for (int i = 0; FLOAT_SOURCE && i < N; i++) {
    bool hole = isnan(mid[i + 1]);
    if (VALUE == X) hole |= isnan(up[i + 1]) | isnan(down[i + 1]);
    if (VALUE == Y) hole |= isnan(mid[i]) | isnan(mid[i + 2]);
    if (hole) values[i] = missing();
  }
}

__device__ inline float edge(const float* up, const float* mid, const float* down) {
  float value;
  edges<1>(up, mid, down, &value);
  return value;
}

// A value scaled and narrowed. A 16-bit result is in the low half of the word.
__device__ inline unsigned result_bits(const Job& job, float value) {
  if (VALUE == IMAGE) value -= job.black;
  else if (!FLOAT_RESULT) value = fabsf(value);
  value = __fmul_rn(value, job.strength);
  if (FLOAT_RESULT) return __float_as_uint(FLOAT_SOURCE && isnan(value) ? missing() : value);
  if (FLOAT_SOURCE || VALUE == IMAGE) value = fmaxf(value, 0);  // NaN too
  // Adding 2^23 toward zero truncates at the full rate of the adder; a conversion is slower.
  return __float_as_uint(__fadd_rz(fminf(value, 65535), 8388608));
}

__device__ inline Result as_result(unsigned bits) {
  return FLOAT_RESULT ? Result(__uint_as_float(bits)) : Result(bits);
}

// Writes the result at (x, y), counted in results from the region's corner.
__device__ inline void store(const Job& job, int x, int y, float value) {
  job.result_row(y)[x] = as_result(result_bits(job, value));
}
