// Smooths a volume along z. A thread takes one pixel of ROWS slices, and blockIdx.y counts those.
#include "gaussian.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) run(const Arguments args) {
  const unsigned pixel = blockIdx.x * THREADS + threadIdx.x;
  const unsigned x = pixel % args.width, y = pixel / args.width;
  const int first = blockIdx.y * ROWS, count = y < args.height ? args.slices - first : 0;

  constexpr int DEPTH = ROWS + 2 * RADIUS;
  const Source* column = args.source_row(y) + x;
  Real values[DEPTH], present[DEPTH];
  load_mirrored(values, args.front + first - RADIUS, args.depth,
                [&](unsigned z) { return args.widened(column[z * args.source_stride]); });
  bool has_holes = false;
#pragma unroll
  for (int z = 0; z < DEPTH; z++) has_holes |= HOLES && values[z] != values[z];

  Result* out = args.result_row(y) + x + first * args.result_stride;
  if (!has_holes) {
#pragma unroll
    for (int z = 0; z < ROWS; z++)
      if (z < count) out[z * args.result_stride] = gaussian(args.weights[0], values + RADIUS + z);
    return;
  }

  // Missing samples are left out, and the weights of the rest renormalised.
#pragma unroll
  for (int z = 0; z < DEPTH; z++) {
    present[z] = values[z] == values[z];
    if (!present[z]) values[z] = 0;
  }
#pragma unroll
  for (int z = 0; z < ROWS; z++) {
    const Real sum = gaussian(args.weights[0], values + RADIUS + z);
    const Real mean = sum / gaussian(args.weights[0], present + RADIUS + z);
    if (z < count) out[z * args.result_stride] = present[RADIUS + z] ? mean : Real(missing());
  }
}
