// Edges of frames whose columns are not adjacent in memory, as in PyTorch's channels_last.
//
// A thread takes ROWS pixels of one column in each of args.depth channels, so interleaved channels
// come from the cache. Threads are numbered along the rows without a gap.
#include "pixel.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) run(const Arguments args) {
  const unsigned thread = blockIdx.x * THREADS + threadIdx.x;
  const int x = thread % args.width, top = thread / args.width * ROWS;
  if (top >= args.height) return;

  for (int channel = 0; channel < args.depth; channel++) {
    Sample lines[ROWS + 2][3];
#pragma unroll
    for (int i = 0; i < 3; i++) {
      const Source* column = args.source_row(0) + channel * args.source_channel +
                             args.column(x + i - 1) * args.column_stride;
#pragma unroll
      for (int r = 0; r < ROWS + 2; r++)
        lines[r][i] = args.widened(below(column, args.row(top + r - 1), args.source_pitch));
    }
    Result* out = args.result_row(top) + channel * args.result_channel + x;
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
      const unsigned bits = result_bits(args, edge(lines[r], lines[r + 1], lines[r + 2]));
      if (top + r < args.height) below(out, r, args.result_pitch) = as_result(bits);
    }
  }
}
