// The sample types, and other small things that the kernels share.
#pragma once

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

// The host asks for a type by NumPy's name for it.
using np_bool = unsigned char;
using np_int8 = signed char;
using np_uint8 = unsigned char;
using np_int16 = short;
using np_uint16 = unsigned short;
using np_int32 = int;
using np_uint32 = unsigned;
using np_int64 = long long;
using np_uint64 = unsigned long long;
using np_float16 = float16;
using np_bfloat16 = bfloat16;
using np_float32 = float;
using np_float64 = double;

template <bool FIRST, typename A, typename B> struct Choice { using Type = A; };
template <typename A, typename B> struct Choice<false, A, B> { using Type = B; };
template <bool FIRST, typename A, typename B> using Either = typename Choice<FIRST, A, B>::Type;

template <typename T> constexpr bool IS_FLOAT = false;
template <> constexpr bool IS_FLOAT<float16> = true;
template <> constexpr bool IS_FLOAT<bfloat16> = true;
template <> constexpr bool IS_FLOAT<float> = true;
template <> constexpr bool IS_FLOAT<double> = true;

// One bit pattern for every NaN, and the one that NumPy uses.
__device__ inline float missing() { return __int_as_float(0x7fc00000); }

// Maps an index into an axis that is mirrored at its ends, as SciPy's "reflect" is: -1 becomes 0.
__device__ inline unsigned mirrored(int index, int length) {
  unsigned place = index < 0 ? ~index : index;
  if (place >= 2u * length) place %= 2u * length;
  return min(place, 2u * length - 1 - place);
}

constexpr unsigned WARP = 0xffffffff;

// Sets values[n] to load(mirrored(first + n, length)). The whole warp must call it, with one `first`.
template <int COUNT, typename T, typename Load>
__device__ void load_mirrored(T (&values)[COUNT], int first, int length, Load load) {
  if (first >= 0 && first + COUNT <= length) {
#pragma unroll
    for (int n = 0; n < COUNT; n++) values[n] = load(first + n);
    return;
  }
  // Each lane works out every 32nd index. All of them at once would not fit in the registers.
  unsigned indices[(COUNT + 31) / 32];
  for (int n = 0; n < COUNT; n += 32) indices[n / 32] = mirrored(first + n + threadIdx.x % 32, length);
#pragma unroll
  for (int n = 0; n < COUNT; n++) values[n] = load(__shfl_sync(WARP, indices[n / 32], n % 32));
}

// The host lists, in LAYOUT, where it puts each field of a kernel's argument.
#define FIELD(type, name, place) __INTADDR__(&((type*)0)->name) == place
