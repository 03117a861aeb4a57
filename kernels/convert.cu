// Copies frames of any strides and sample type into any other: how the arrays that the filter
// cannot take as they are get in and out. The host defines FROM and TO.

struct float16 {
  unsigned short bits;
  __device__ operator float() const {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
  }
};

struct bfloat16 {
  unsigned short bits;
  __device__ operator float() const { return __uint_as_float(unsigned(bits) << 16); }
};

using From = FROM;
using To = TO;

// Strides count bytes: frame, row, column.
struct Copy {
  const char* from;
  char* to;
  const From* offsets;  // one for each frame, taken off before narrowing; or null
  long long from_strides[3], to_strides[3];
  int width, height;
  unsigned tiles_across;
};

// Exact for 64-bit integers too, whose difference may not fit their own type.
template <typename T>
__device__ double difference(T value, T offset) {
  if constexpr (sizeof(T) == 8) {
    using Bits = unsigned long long;
    if (T(0.5) == 0)
      return value < offset ? -double(Bits(offset) - Bits(value))
                            : double(Bits(value) - Bits(offset));
  }
  return double(value) - double(offset);
}

// A block of 32 x 8 threads copies 128 x 8 samples: squarish, so a transposed view reads well.
extern "C" __global__ void run(const Copy copy) {
  const int left = blockIdx.x % copy.tiles_across * 128 + threadIdx.x % 32;
  const int y = blockIdx.x / copy.tiles_across * 8 + threadIdx.x / 32;
  if (y >= copy.height) return;
  const char* from = copy.from + blockIdx.y * copy.from_strides[0] + y * copy.from_strides[1];
  char* to = copy.to + blockIdx.y * copy.to_strides[0] + y * copy.to_strides[1];

  From values[4];
  for (int i = 0; i < 4; i++)
    values[i] = *(const From*)(from + min(left + 32 * i, copy.width - 1) * copy.from_strides[2]);
  for (int i = 0; i < 4 && left + 32 * i < copy.width; i++)
    *(To*)(to + (left + 32 * i) * copy.to_strides[2]) =
        copy.offsets ? To(difference(values[i], copy.offsets[blockIdx.y])) : To(values[i]);
}
