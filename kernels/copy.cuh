// What convert.cu and range.cu share: frames of any strides and sample type.
// The host defines FROM and TO as the types, and COLOUR as 1 if a pixel has three channels.
#pragma once
#include "samples.cuh"

using From = FROM;
using To = TO;
using Stored = Either<IS_FLOAT<From>, double, Either<sizeof(From) == 8, From, long long>>;

// Strides count bytes. A block of 32 x 8 threads takes 128 x 8 pixels, which suits any strides.
struct Copy {
  const char* source;
  char* result;
  long long source_strides[3], result_strides[3];  // frame, row, column
  long long channel_stride, plane_stride;          // for colour: of the source, and of the result
  Stored nodata[2];  // the lowest and highest samples that are missing
  Stored level;      // subtracted from 64-bit integers
  int width, height;
  unsigned tiles_across;

  __device__ int left() const { return blockIdx.x % tiles_across * 128 + threadIdx.x % 32; }
  __device__ int y() const { return blockIdx.x / tiles_across * 8 + threadIdx.x / 32; }
  __device__ From sample(int x, int channel = 0) const {
    const long long* by = source_strides;
    return *(const From*)(source + blockIdx.y * by[0] + y() * by[1] + min(x, width - 1) * by[2] +
                          channel * channel_stride);
  }
  __device__ bool is_nodata(From value) const {
    using Compared = Either<IS_FLOAT<From> && sizeof(From) < 8, float, Stored>;
    return Compared(value) >= Compared(nodata[0]) && Compared(value) <= Compared(nodata[1]);
  }
};
static_assert(LAYOUT, "Copy differs from the host's, in engines/cuda/arguments.py");
