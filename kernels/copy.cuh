// What convert.cu and range.cu share: arrays of any strides and sample type. The host defines FROM
// and TO as the types, AXES as their number, and COLOUR as 1 if a pixel has three channels.
#pragma once
#include "samples.cuh"

using From = FROM;
using To = TO;
using Stored = Either<IS_FLOAT<From>, double, Either<sizeof(From) == 8, From, long long>>;

// Up to four samples of one row: `count` of them, `lanes` columns apart.
struct Share {
  const char* source;
  char* result;
  int count, lanes;
};

// Strides count bytes, and axes are listed from the last. Rows are numbered on through all the other
// axes. A block takes 128 x 8 pixels, or more rows if they are short, which suits any strides.
struct Copy {
  const char* source;
  char* result;
  long long source_strides[64], result_strides[64];
  unsigned long long lengths[64], rows;
  long long channel_stride, plane_stride;  // for colour: of the source, and of the result
  Stored nodata[2];  // the lowest and highest samples that are missing
  Stored level;      // subtracted from 64-bit integers
  unsigned tiles_across, lane_bits;  // 1 << lane_bits threads share a tile's row

  __device__ Share share() const {
    const int lanes = 1 << lane_bits;
    const int x = blockIdx.x % tiles_across * 4 * lanes + (threadIdx.x & lanes - 1);
    size_t row = (size_t(blockIdx.x / tiles_across) * blockDim.x + threadIdx.x) >> lane_bits;
    const int count = row < rows ? min(4, (int(lengths[0]) - x + lanes - 1) >> lane_bits) : 0;
    Share own = {source + x * source_strides[0], result + x * result_strides[0], count, lanes};
#pragma unroll
    for (int axis = 1; axis < AXES; axis++) {
      const size_t outer = axis + 1 < AXES ? row / lengths[axis] : 0;
      const long long index = row - outer * lengths[axis];
      own.source += index * source_strides[axis], own.result += index * result_strides[axis];
      row = outer;
    }
    return own;
  }
  // Past the share's end it repeats the last, so that four loads can be in flight with no test.
  __device__ From sample(const Share& own, int i, int channel = 0) const {
    const int x = min(i, own.count - 1) * own.lanes;
    return *(const From*)(own.source + x * source_strides[0] + channel * channel_stride);
  }
  __device__ bool is_nodata(From value) const {
    using Compared = Either<IS_FLOAT<From> && sizeof(From) < 8, float, Stored>;
    return Compared(value) >= Compared(nodata[0]) && Compared(value) <= Compared(nodata[1]);
  }
};
static_assert(LAYOUT, "Copy differs from the host's, in engines/cuda/variants.py");
