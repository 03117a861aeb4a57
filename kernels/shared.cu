// Edges from a tile staged in shared memory: the counterpart of the sample's SobelShared.
#include "pool.cuh"

// Stages the tile at (x, y) with its border, then passes this thread's column to take.
template <typename Take>
__device__ void filter_tile(const Arguments& args, int x, int y, int bottom, Take take) {
  __shared__ Sample tile[ROWS + 2][SPAN + 2];
  for (int row = 0; row < ROWS + 2; row++)
    for (int column = threadIdx.x; column < SPAN + 2; column += THREADS)
      tile[row][column] = args.sample(x + column - 1, y + row - 1);
  __syncthreads();
  const int own = threadIdx.x;
  for (int row = 0; row < ROWS && y + row < bottom; row++)
    take(y + row, edge(&tile[row][own], &tile[row + 1][own], &tile[row + 2][own]));
  __syncthreads();
}

extern "C" __global__ void run(const Arguments args) {
  if constexpr (POOLED) {
    pool(args, [&](int x, int top, int bottom, Columns& columns) {
      Cell column = Cell::none();
      for (int y = top; y < bottom; y += ROWS)
        filter_tile(args, x, y, bottom, [&](int, float value) { column.add(value); });
      columns[threadIdx.x] = column;
    });
  } else {
    const int2 tile = args.tile(SPAN, ROWS);
    const int x = tile.x + threadIdx.x;
    filter_tile(args, tile.x, tile.y, args.bottom, [&](int y, float value) {
      if (x < args.right) store(args, x - args.left, y - args.top, value);
    });
  }
}
