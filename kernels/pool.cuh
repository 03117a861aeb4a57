// Pooling: one result for each block of step x step source pixels, skipping missing ones.
#pragma once
#include "pixel.cuh"

// The strongest edge in a block, so that a one-pixel line survives any zoom. A signed value keeps
// its sign, and in a tie the positive one wins.
struct Peak {
  float peak;
  static __device__ Peak none() { return {missing()}; }
  __device__ void add(float value) {
    const float size = fmaxf(fabsf(peak), fabsf(value));
    peak = !SIGNED ? fmaxf(peak, value) : peak == size || value == size ? size : -size;
  }
  __device__ void add(Peak other) { add(other.peak); }
  __device__ float value() const { return peak; }

  // As an integer that sorts in the same order, for atomicMax. A missing value is 0.
  __device__ unsigned rank() const {
    return peak == peak ? 2 * __float_as_uint(peak) + 1 + (peak >= 0) : 0;
  }
  static __device__ Peak of_rank(unsigned rank) {
    return {rank ? __uint_as_float((rank - 1) / 2 | rank << 31) : missing()};
  }
};

// The mean of a block of the image.
struct Mean {
  double sum;
  unsigned count;
  static __device__ Mean none() { return {0, 0}; }
  __device__ void add(Real value) {
    if (!HOLES || value == value) add({value, 1});
  }
  __device__ void add(Mean other) { sum += other.sum, count += other.count; }
  __device__ Real value() const { return sum / count; }
};

using Cell = Either<VALUE == IMAGE, Mean, Peak>;

// Skipping every ninth place spreads neighbouring threads over the banks of shared memory.
struct Columns {
  Cell cells[SPAN + SPAN / 8];
  __device__ Cell& operator[](unsigned column) { return cells[column + column / 8]; }
};

// A thread block makes a run of results in one row. `down(x, top, bottom, columns)` pools each
// of SPAN columns from x over those rows; the columns are then pooled from left to right.
template <typename Down>
__device__ void pool(const Arguments& args, Down down) {
  __shared__ Columns columns;
  const int cells = max(1, SPAN / args.step);
  const int2 tile = args.tile(cells * args.step, args.step);
  const int right = min(tile.x + cells * args.step, args.right);
  const int bottom = min(tile.y + args.step, args.bottom);

  // More than one pass is needed only for a single block wider than SPAN.
  Cell pooled;
  for (int x = tile.x; x < right; x += SPAN) {
    down(x, tile.y, bottom, columns);
    __syncthreads();
    for (int cell = threadIdx.x; cell < cells; cell += THREADS) {
      const int from = cell * args.step, to = min(min(from + args.step, SPAN), right - x);
      if (x == tile.x) pooled = Cell::none();
      for (int column = from; column < to; column++) pooled.add(columns[column]);
      if (from < to && x + SPAN >= right)
        store(args, (tile.x - args.left) / args.step + cell, (tile.y - args.top) / args.step,
              pooled.value());
    }
    __syncthreads();
  }
}

// The simplest way to run a function of (x, y) over the region. As in NVIDIA's sample, a
// thread block walks along one row; pooled, a thread walks down one column.
template <typename Pixel>
__device__ void each_pixel(const Arguments& args, Pixel pixel) {
  if constexpr (POOLED) {
    pool(args, [&](int x, int top, int bottom, Columns& columns) {
      Cell column = Cell::none();
#pragma unroll 4
      for (int y = top; y < bottom; y++) column.add(pixel(x + threadIdx.x, y));
      columns[threadIdx.x] = column;
    });
  } else {
    const int2 tile = args.tile(SPAN, 1);
    for (int x = tile.x + threadIdx.x; x < min(tile.x + SPAN, args.right); x += THREADS)
      store(args, x - args.left, tile.y - args.top, pixel(x, tile.y));
  }
}
