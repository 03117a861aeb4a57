// Copies arrays of any strides and sample type into any other, for arrays that the filter cannot
// read or write directly. Colour becomes four planes: luma, red, green and blue.
// Nodata becomes NaN.
#include "copy.cuh"

// As `luma` in core/samples.py.
template <typename T>
__device__ To luma(T red, T green, T blue) {
  if constexpr (IS_FLOAT<T> || sizeof(T) > 2) {
    return __dmul_rn(red, 19595 / 65536.) + __dmul_rn(green, 38470 / 65536.) +
           __dmul_rn(blue, 7471 / 65536.);
  } else {
    const long long gain = T(-1) == 255 ? 257 : 1;
    return (gain * (19595ll * red + 38470ll * green + 7471ll * blue) + 32768) >> 16;
  }
}

__device__ To converted(const Copy& copy, const Share& own, int i, int plane) {
  bool absent = IS_FLOAT<To>;
  for (int c = 0; c < (COLOUR ? 3 : 1); c++) absent &= copy.is_nodata(copy.sample(own, i, c));
  if (absent) return To(missing());
  if constexpr (COLOUR) {
    // A channel alone is scaled as the luma of a grey would be.
    const auto channel = [&](int c) { return copy.sample(own, i, plane ? plane - 1 : c); };
    return luma(channel(0), channel(1), channel(2));
  } else if constexpr (sizeof(From) == 8 && !IS_FLOAT<From>) {
    return To(copy.sample(own, i) - copy.level);
  } else {
    return To(copy.sample(own, i));
  }
}

extern "C" __global__ void run(const Copy copy) {
  const Share own = copy.share();
  if (own.count <= 0) return;
  constexpr int PLANES = COLOUR ? 4 : 1;
  To values[4][PLANES];
  for (int i = 0; i < 4; i++)
    for (int p = 0; p < PLANES; p++) values[i][p] = converted(copy, own, i, p);
  const long long step = own.lanes * copy.result_strides[0];
  for (int i = 0; i < 4 && i < own.count; i++)
    for (int p = 0; p < PLANES; p++) *(To*)(own.result + p * copy.plane_stride + i * step) = values[i][p];
}
