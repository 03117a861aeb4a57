// The 3x3x3 Sobel filter. A thread takes ROWS pixels of one column, and walks through SPAN slices
// with what it needs of the last three in registers. blockIdx.y counts the runs of slices.
//
// Columns are numbered on from one band of rows to the next, so a volume of any width keeps every
// warp busy. Lanes 0 and 31 only supply their neighbours, so a warp yields 30 columns.
#include "pixel.cuh"

// What one slice contributes to a thread's pixels.
struct Slice {
  Sample near[ROWS + 2][3];
  float gx[ROWS], gy[ROWS];
  float level[ROWS];  // small integers are exact in any order, so gz can be a difference of sums

  __device__ void set(const Arguments& args, const Source* column, int left_lane, int right_lane) {
    float across[ROWS + 2];
#pragma unroll
    for (int r = 0; r < ROWS + 2; r++) {
      near[r][1] = args.widened(column[r]);
      near[r][0] = __shfl_sync(WARP, near[r][1], left_lane);
      near[r][2] = __shfl_sync(WARP, near[r][1], right_lane);
      across[r] = weighted(near[r][0], near[r][1], near[r][2]);
    }
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
      const float2 g = gradient(near[r], near[r + 1], near[r + 2]);
      gx[r] = g.x, gy[r] = EXACT ? across[r + 2] - across[r] : g.y;
      level[r] = weighted(across[r], across[r + 1], across[r + 2]);
    }
  }
};

__device__ inline float voxel(const Arguments& args, const Slice& before, const Slice& own,
                              const Slice& after, int r) {
  const auto deep = [&](int r) {
    const Sample *a = after.near[r], *b = before.near[r];
    return weighted(difference(a[0], b[0]), difference(a[1], b[1]), difference(a[2], b[2]));
  };
  const float gx = weighted(before.gx[r], own.gx[r], after.gx[r]);
  float gy = weighted(before.gy[r], own.gy[r], after.gy[r]);
  float gz = EXACT ? after.level[r] - before.level[r] : weighted(deep(r), deep(r + 1), deep(r + 2));
  const Sample centre = own.near[r + 1][1];
  const bool hole = HOLES && ((centre != centre) | isnan(gx) | isnan(gy) | isnan(gz));
  gy = __fmul_rn(gy, args.y_scale), gz = __fmul_rn(gz, args.z_scale);
  const float value = measured({gx, gy, gz});
  return hole ? missing() : value;
}

extern "C" __global__ void __launch_bounds__(THREADS) run(const Arguments args) {
  const int lane = threadIdx.x % 32;
  const unsigned place = max((blockIdx.x * THREADS + threadIdx.x) / 32 * 30 + lane, 1u) - 1;
  const int x = place % args.width, top = place / args.width * ROWS;
  const int left_lane = lane - (x > 0), right_lane = lane + (x + 1 < args.width);
  const int rows = lane >= 1 && lane <= 30 ? args.height - top : 0;
  const int first = blockIdx.y * SPAN, last = min(first + SPAN, args.slices);

  Source coming[ROWS + 2];
  const auto load = [&](int z) {
    const unsigned slice = max(min(args.front + z, args.depth - 1), 0);
    const Source* column = args.source + slice * args.source_stride + x;
#pragma unroll
    for (int r = 0; r < ROWS + 2; r++)
      coming[r] = below(column, args.row(top + r - 1), args.source_pitch);
  };

  Slice slices[3];
  load(first - 1);
#pragma unroll
  for (int n = 0; n < 2; n++) {
    slices[n].set(args, coming, left_lane, right_lane);
    load(first + n);
  }
  Result* out = args.result_row(top) + first * args.result_stride + x;
  for (int z = first; z < last;)
#pragma unroll
    for (int turn = 0; turn < 3 && z < last; turn++, z++, out += args.result_stride) {
      Slice &before = slices[turn], &own = slices[(turn + 1) % 3], &after = slices[(turn + 2) % 3];
      after.set(args, coming, left_lane, right_lane);
      load(min(z + 2, last));  // in flight during the arithmetic
      unsigned bits[ROWS];
#pragma unroll
      for (int r = 0; r < ROWS; r++) bits[r] = result_bits(args, voxel(args, before, own, after, r));
#pragma unroll
      for (int r = 0; r < ROWS; r++)
        if (r < rows) below(out, r, args.result_pitch) = as_result(bits[r]);
    }
}
