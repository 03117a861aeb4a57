// What every kernel shares: its arguments, and the arithmetic of one pixel.
//
// The host compiles one variant at a time, and defines
//   SOURCE, RESULT   the sample types. A result is float, unsigned short or unsigned char
//   VALUE            a measure, or else the operation of a pass that has none
//   WEAK             what becomes of edges under the threshold: KEEP, ZERO or MASK
//   SIGNED           1 if the value has a sign, else 0
//   NODATA           1 if samples in the range args.nodata are missing, else 0
//   RADIUS           of the smoothing, or 0
//   POOLED           1 if each result stands for a block of pixels, else 0
//   THREADS          threads in a block
//   SPAN, ROWS       the source columns and rows that a block takes at a time
#pragma once
#include "samples.cuh"

using Source = SOURCE;
using Result = RESULT;

enum Value { L1, L2, X, Y, Z, IMAGE, SMOOTH_Z, SMOOTH, COPY, DESPIKE };
enum Weak { KEEP, ZERO, MASK };

constexpr bool HOLES = IS_FLOAT<Source> || NODATA;                  // a sample may be missing
constexpr bool WIDE = sizeof(Source) > (IS_FLOAT<Source> ? 4 : 2);  // float cannot hold a sample
constexpr bool EXACT = !HOLES && !WIDE && RADIUS == 0;              // every sum is a small integer

using Real = Either<WIDE, double, float>;            // for smoothing, and the image
using Sample = Either<WIDE, Source, float>;          // of which differences are taken
using Number = Either<VALUE == IMAGE, Real, float>;  // a pixel's value, before it is scaled

// Pitches and strides count samples, not bytes. blockIdx.z is the frame.
struct Arguments {
  const Source* source;
  Result* result;
  unsigned long long texture;
  unsigned* links;  // for outlines: a word for each pixel
  long long source_stride, result_stride;
  long long source_channel, result_channel, column_stride;  // for strided.cu
  unsigned source_pitch, result_pitch;
  int width, height;             // of the source
  int left, top, right, bottom;  // the region, in source pixels
  int step;
  int depth, front, slices;  // of a volume: all its slices, and the first and number of the result's
  float strength, threshold, low, z_scale, y_scale;
  double black;
  double nodata[2];          // the lowest and highest samples that are missing
  Real weights[2][RADIUS + 1];  // of the Gaussian along x and y, from its centre outward

  // Rows and columns outside the frame replicate its edge.
  __device__ unsigned row(int y) const { return max(min(y, height - 1), 0); }
  __device__ unsigned column(int x) const { return max(min(x, width - 1), 0); }

  __device__ const Source* source_row(int y) const {
    return source + blockIdx.z * source_stride + size_t(row(y)) * source_pitch;
  }
  __device__ Result* result_row(unsigned y) const {
    return result + blockIdx.z * result_stride + size_t(y) * result_pitch;
  }
  __device__ Sample widened(Source stored) const {
    const Sample value = stored;
    if constexpr (NODATA)
      if (value >= Real(nodata[0]) && value <= Real(nodata[1])) return missing();
    return value;
  }
  __device__ Sample sample(int x, int y) const { return widened(source_row(y)[column(x)]); }

  // The first source pixel of this block's tile.
  __device__ int2 tile(int columns, int rows) const {
    return {left + int(blockIdx.x) * columns, top + int(blockIdx.y) * rows};
  }
};
static_assert(LAYOUT, "Arguments differs from the host's, in engines/cuda/variants.py");

// The sample some rows below another. Counted in bytes, its address takes one instruction.
template <typename T>
__device__ T& below(T* first, unsigned rows, unsigned pitch) {
  return *(T*)((char*)first + size_t(rows) * unsigned(pitch * sizeof(T)));
}

// Subtracts before narrowing, so that a large offset loses no digits.
template <typename T>
__device__ float difference(T a, T b) {
  if constexpr (IS_FLOAT<T>) {
    return a - b;
  } else {  // the size of the difference always fits the unsigned type
    using Size = Either<sizeof(T) == 8, unsigned long long, unsigned>;
    const float size = Size(max(a, b)) - Size(min(a, b));
    return a < b ? -size : size;
  }
}

// Three differences weighted 1 2 1. Integers are exact in any order. For the
// rest, the intrinsic forbids a fused multiply-add, which overflows differently.
__device__ inline float weighted(float a, float b, float c) {
  return EXACT ? fmaf(2, b, a + c) : (a + c) + __fmul_rn(2, b);
}

// gx and gy, from three rows of three samples.
template <typename T>
__device__ float2 gradient(const T* up, const T* mid, const T* down) {
  return {weighted(difference(up[2], up[0]), difference(mid[2], mid[0]), difference(down[2], down[0])),
          weighted(difference(down[0], up[0]), difference(down[1], up[1]), difference(down[2], up[2]))};
}

#include "magnitude.cuh"

// The measure of gx, gy and, in a volume, gz.
template <int AXES>
__device__ float measured(const float (&g)[AXES]) {
  if constexpr (VALUE == L1) {
    float sum = fabsf(g[0]);
    for (int axis = 1; axis < AXES; axis++) sum += fabsf(g[axis]);
    return sum;
  }
  if constexpr (VALUE == L2) return magnitude(g);
  return g[VALUE == X ? 0 : VALUE == Y ? 1 : AXES - 1];
}

// The edge values of N pixels side by side, from their three rows of N + 2 samples. Returns whether
// they are exact. With QUICK, the rare l2 that needs float64 is left for the caller to redo.
template <int N, bool QUICK = false, typename T>
__device__ bool edges(const T* up, const T* mid, const T* down, float* values) {
  float gx[N], gy[N];
  bool exact = true;
  for (int i = 0; i < N; i++) {
    const float2 g = gradient(up + i, mid + i, down + i);
    gx[i] = g.x, gy[i] = g.y;
    if (VALUE == L2) exact &= quick_magnitude(gx[i], gy[i], values[i]);
    else values[i] = measured({gx[i], gy[i]});
  }
  if (!exact && !QUICK)
    for (int i = 0; i < N; i++) values[i] = measured({gx[i], gy[i]});
  // A missing sample spreads through the sums by itself, unless its weight is zero.
  for (int i = 0; HOLES && i < N; i++) {
    bool hole = mid[i + 1] != mid[i + 1];
    if (VALUE == X) hole |= (up[i + 1] != up[i + 1]) | (down[i + 1] != down[i + 1]);
    if (VALUE == Y) hole |= (mid[i] != mid[i]) | (mid[i + 2] != mid[i + 2]);
    if (hole) values[i] = missing();
  }
  return exact || !QUICK;
}

template <typename T>
__device__ float edge(const T* up, const T* mid, const T* down) {
  float value;
  edges<1>(up, mid, down, &value);
  return value;
}

// The edge value at (x, y), from nine calls of sample(x, y).
template <typename Read>
__device__ float edge_at(int x, int y, Read sample) {
  Sample near[3][3];
  for (int row = 0; row < 3; row++)
    for (int column = 0; column < 3; column++)
      near[row][column] = sample(x + column - 1, y + row - 1);
  return edge(near[0], near[1], near[2]);
}

// A value thresholded, scaled and narrowed. A result of under 32 bits is the low end of the word.
__device__ inline unsigned result_bits(const Arguments& args, Number number) {
  float value = VALUE == IMAGE ? number - Number(args.black) : number;
  if (WEAK == MASK) return fabsf(value) >= args.threshold ? ~0u : 0;
  if (WEAK == ZERO && fabsf(value) < args.threshold) value = 0;
  if (VALUE != IMAGE && !IS_FLOAT<Result>) value = fabsf(value);
  value = __fmul_rn(value, args.strength);
  if (IS_FLOAT<Result>)
    return __float_as_uint((HOLES || VALUE == DESPIKE) && isnan(value) ? missing() : value);
  if (HOLES || VALUE == IMAGE) value = fmaxf(value, 0);  // NaN too
  // Adding 2^23 toward zero truncates at the full rate of the adder; a conversion is slower.
  return __float_as_uint(__fadd_rz(fminf(value, 65535), 8388608));
}

__device__ inline Result as_result(unsigned bits) {
  return IS_FLOAT<Result> ? Result(__uint_as_float(bits)) : Result(bits);
}

// Writes the result at (x, y), counted in results from the region's corner.
__device__ inline void store(const Arguments& args, int x, int y, Number value) {
  args.result_row(y)[x] = as_result(result_bits(args, value));
}
