// Smooths a volume along z. A thread takes one pixel of ROWS slices, and blockIdx.y counts those.
#include "gaussian.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) run(const Arguments args) {
  const unsigned pixel = blockIdx.x * THREADS + threadIdx.x;
  const unsigned x = pixel % args.width, y = pixel / args.width;
  const int first = blockIdx.y * ROWS, count = y < args.height ? args.slices - first : 0;

  const Source* column = args.source_row(y) + x;
  const auto sample = [&](unsigned z) { return Real(args.widened(column[z * args.source_stride])); };
  Result* out = args.result_row(y) + x + first * args.result_stride;
  bool has_nan = false;
  smooth_column<ROWS>(args.weights[0], args.front + first, args.depth, sample, [&](int z, Real sum) {
    if (z < count) out[z * args.result_stride] = sum;
    has_nan |= sum != sum;
  });
  if (!HOLES || !__any_sync(WARP, has_nan)) return;

  // Missing samples are left out. A second pass sums the weights of the rest, and divides by that.
#pragma unroll 1
  for (int pass = 0; pass < 2; pass++) {
    const auto take = [&](unsigned z) {
      const Real value = sample(z);
      return value != value ? 0 : pass ? 1 : value;
    };
    smooth_column<ROWS>(args.weights[0], args.front + first, args.depth, take, [&](int z, Real sum) {
      if (z >= count) return;
      Result& result = out[z * args.result_stride];
      if (pass) {
        const Real own = sample(args.front + first + z);
        sum = own != own ? Real(missing()) : result / sum;
      }
      result = sum;
    });
  }
}
