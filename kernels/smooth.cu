// Smoothing, edges and threshold in one kernel, with nothing between them but shared memory.
//
// A thread smooths one column of the tile downward, in registers. A warp then smooths whole rows
// of it, in place. Last, a thread takes the edges of one column.
#include "gaussian.cuh"
#include "pool.cuh"

// Four values are one 16-byte access, so the margin on each side is rounded up to four.
constexpr int MARGIN = (RADIUS + 3) / 4 * 4, INNER = THREADS - 2 * MARGIN;
static_assert(SPAN <= INNER - 2, "the tile has no room for the border of its edges");

constexpr int BLOCKS = RADIUS <= 8 ? 4 : RADIUS <= 24 ? 2 : 1;  // per multiprocessor

using Computed = Either<VALUE == SMOOTH, Real, float>;

struct alignas(16) Four { Real at[4]; };
struct alignas(16) Plane { Real at[ROWS + 2][THREADS]; };

// Smooths take(sample) around the tile at (x, y). Pixel (x - 1, y - 1) ends up at [0][MARGIN].
// Returns whether any of this thread's sums is not a number.
template <typename Take>
__device__ bool smooth(const Arguments& args, int x, int y, Plane& plane, Take take) {
  const Source* column = args.source_row(0) + mirrored(x - 1 - MARGIN + threadIdx.x, args.width);
  const auto load = [&](unsigned row) {
    return take(Real(args.widened(below(column, row, args.source_pitch))));
  };
  bool has_nan = false;
  smooth_column<ROWS + 2>(args.weights[1], y - 1, args.height, load, [&](int r, Real sum) {
    plane.at[r][threadIdx.x] = sum;
    has_nan |= sum != sum;
  });
  __syncthreads();

#pragma unroll 1
  for (int r = threadIdx.x / 32; r < ROWS + 2; r += THREADS / 32) {
    Four* row = (Four*)plane.at[r];
    Four smoothed[(INNER + 127) / 128];
#pragma unroll
    for (int part = 0; part < (INNER + 127) / 128; part++) {
      const int first = min(32 * part + threadIdx.x % 32, INNER / 4 - 1);
      Real near[4 + 2 * MARGIN];
#pragma unroll
      for (int i = 0; i < 1 + MARGIN / 2; i++) {
        const Four four = row[first + i];
        for (int j = 0; j < 4; j++) near[4 * i + j] = four.at[j];
      }
#pragma unroll
      for (int i = 0; i < 4; i++) smoothed[part].at[i] = gaussian(args.weights[0], near + MARGIN + i);
    }
    __syncwarp();
#pragma unroll
    for (int part = 0; part < (INNER + 127) / 128; part++)
      if (const int first = 32 * part + threadIdx.x % 32; first < INNER / 4)
        row[first + MARGIN / 4] = smoothed[part];
  }
  return has_nan;
}

// The same with missing samples left out, and the weights of the rest renormalised.
__device__ void smooth_around_holes(const Arguments& args, int x, int y, Plane& plane) {
  __shared__ Plane present;
#pragma unroll 1
  for (int pass = 0; pass < 2; pass++)
    smooth(args, x, y, pass ? present : plane, [=](Real v) { return v != v ? 0 : pass ? 1 : v; });
  __syncthreads();
  for (int r = 0; r < ROWS + 2; r++) {
    const Sample own = args.sample(x - 1 - MARGIN + int(threadIdx.x), y - 1 + r);
    Real& value = plane.at[r][threadIdx.x];
    value = own != own ? Real(missing()) : value / present.at[r][threadIdx.x];
  }
  __syncthreads();
}

// Passes to take(row, value) the values of this thread's column, if it lies before `right`.
template <typename Take>
__device__ void filter_tile(const Arguments& args, int x, int y, int right, int bottom, Take take) {
  __shared__ Plane plane;
  const bool has_nan = smooth(args, x, y, plane, [](Real sample) { return sample; });
  if constexpr (!HOLES) __syncthreads();
  else if (__syncthreads_or(has_nan)) smooth_around_holes(args, x, y, plane);

  // The Sobel filter replicates the border of the smoothed frame.
  const int own = x + threadIdx.x, rows = min(ROWS, bottom - y);
  if (threadIdx.x >= SPAN || own >= right) return;
  const Real* centre = &plane.at[0][MARGIN + 1 + threadIdx.x];
  if constexpr (VALUE == SMOOTH) {
#pragma unroll
    for (int r = 0; r < ROWS; r++)
      if (r < rows) take(r, centre[(r + 1) * THREADS]);
    return;
  }
  const Real *before = centre - (own > 0), *after = centre + (own + 1 < args.width);
  Real lines[ROWS + 2][3];
  const auto walk = [&](bool inner) {
#pragma unroll
    for (int r = 0; r < ROWS + 2; r++) {
      const int at = (inner ? r : int(args.row(y - 1 + r)) - (y - 1)) * THREADS;
      lines[r][0] = before[at], lines[r][1] = centre[at], lines[r][2] = after[at];
      if (r >= 2 && (inner || r - 2 < rows))
        take(r - 2, edge(lines[r - 2], lines[r - 1], lines[r]));
    }
  };
  // Two calls make two copies, and the one for tiles clear of top and bottom has no tests.
  if (y > 0 && y + ROWS < args.height && rows == ROWS) walk(true);
  else walk(false);
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) run(const Arguments args) {
  if constexpr (POOLED) {
    // A block makes a rectangle of results.
    __shared__ unsigned peaks[SPAN / 2 * (ROWS / 2)];
    const int step = args.step, across = max(1, SPAN / step), down = max(1, ROWS / step);
    const int2 tile = args.tile(across * step, down * step);
    const int right = min(tile.x + across * step, args.right);
    const int bottom = min(tile.y + down * step, args.bottom);
    for (int cell = threadIdx.x; cell < across * down; cell += THREADS) peaks[cell] = 0;

    // More than one pass is needed only for a single block larger than the tile.
    for (int y = tile.y; y < bottom; y += ROWS)
      for (int x = tile.x; x < right; x += SPAN) {
        int cell = across > 1 ? threadIdx.x / step : 0, left = step, rows = min(ROWS, bottom - y);
        Peak peak = Peak::none();
        filter_tile(args, x, y, right, bottom, [&](int r, float value) {
          peak.add(value);
          if (--left > 0 && r + 1 < rows) return;
          atomicMax(&peaks[cell], peak.rank());
          peak = Peak::none(), left = step, cell += across;
        });
        __syncthreads();
      }
    for (int cell = threadIdx.x; cell < across * down; cell += THREADS) {
      const int x = tile.x + cell % across * step, y = tile.y + cell / across * step;
      if (x < right && y < bottom)
        store(args, (x - args.left) / step, (y - args.top) / step, Peak::of_rank(peaks[cell]).value());
    }
  } else {
    const int2 tile = args.tile(SPAN, ROWS);
    Result* first = args.result_row(tile.y - args.top) + (tile.x - args.left + threadIdx.x);
    filter_tile(args, tile.x, tile.y, args.right, args.bottom, [&](int r, Computed value) {
      below(first, r, args.result_pitch) =
          VALUE == SMOOTH ? Result(value) : as_result(result_bits(args, value));
    });
  }
}
