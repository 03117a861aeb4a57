// Canny's outlines, in three launches that never wait for the host.
//
// Connected ridge pixels form a set in a union-find, and every strong pixel belongs to the set 0.
// So a pixel is an outline if its root is 0.
//   find_ridges   marks the ridges of a tile, and joins them in shared memory
//   join_tiles    joins the sets that meet across the tiles' borders
//   keep_linked   keeps or clears each ridge that its own tile could not decide
//
// All three take the same tiles, and a thread has one column.
#include "pixel.cuh"

static_assert(ROWS == 32 && SPAN == THREADS / 32 * 30, "a column's ridges are one word's bits");

constexpr Result UNDECIDED = 1, OUTLINE = 255;

// Nodes are numbered from 1, and a root is only given a lower parent. An outdated parent is still an
// ancestor, so reading one from the cache does no harm.
template <bool SHARED>
struct Sets {
  unsigned* parents;

  __device__ unsigned parent(unsigned node) const {
    return !node ? 0 : SHARED ? atomicOr(parents + node - 1, 0) : parents[node - 1];
  }

  // Points each node on the way at its grandparent, which keeps the paths short.
  __device__ unsigned root(unsigned node) const {
    for (unsigned up = parent(node); up != node;) {
      const unsigned above = parent(up);
      if (above != up) atomicMin(parents + node - 1, above);
      node = up, up = above;
    }
    return node;
  }

  __device__ void join(unsigned a, unsigned b) const {
    while ((a = root(a)) != (b = root(b))) {
      const unsigned high = max(a, b);
      b = min(a, b);
      a = atomicCAS(parents + high - 1, high, b);
      if (a == high) return;  // or else another thread has given it a parent
    }
  }
};

__device__ inline Sets<false> frame_sets(const Arguments& args) {
  return {args.links + size_t(blockIdx.z) * args.width * args.height};
}

__device__ inline unsigned frame_node(const Arguments& args, int x, int y) {
  return unsigned(y) * args.width + x + 1;
}

template <typename Take>
__device__ void each_bit(unsigned bits, Take take) {
  for (; bits; bits &= bits - 1) take(__ffs(bits) - 1);
}

// Passes to take(first, run) each run of consecutive bits, and the number of its first.
template <typename Take>
__device__ void each_run(unsigned bits, Take take) {
  while (bits) {
    const unsigned run = bits & ~(bits + (bits & -bits));
    take(__ffs(run) - 1, run);
    bits ^= run;
  }
}

// Whether the middle of these values of l2 is a peak along its gradient. One step along that lies
// between the nearest pixel on its main axis and a diagonal one. Of two tied pixels, the first wins.
__device__ inline bool is_ridge(const float (&sizes)[3][3], float2 g) {
  const bool across = fabsf(g.x) >= fabsf(g.y), opposed = (g.x < 0) != (g.y < 0);
  const float share = fminf(fabsf(g.x), fabsf(g.y)) / fmaxf(fabsf(g.x), fabsf(g.y));
  float excess[3], rise[3];
  for (int side = 0; side <= 2; side += 2) {
    const float near = across ? sizes[1][side] : sizes[side][1];
    const float slanted = across ? sizes[2 - side][side] : sizes[side][2 - side];
    const float diagonal = opposed ? slanted : sizes[side][side];
    excess[side] = sizes[1][1] - near;
    rise[side] = share * ((diagonal == diagonal ? diagonal : near) - near);
  }
  return excess[0] > rise[0] && excess[2] >= rise[2];
}

// A column's ridges, and the strong ones among them. Bit r is the row r below `top`.
struct Column {
  unsigned ridges = 0, strong = 0;

  // The lanes on each side must have the columns on each side.
  __device__ Column(const Arguments& args, int x, int top) {
    const Source* columns[3];
    for (int i = 0; i < 3; i++) columns[i] = args.source_row(0) + args.column(x + i - 1);
    Sample lines[4][3];  // the last is in flight while the others are used
    const auto advance = [&](int y) {
      for (int i = 0; i < 3; i++) {
        for (int r = 0; r < 3; r++) lines[r][i] = lines[r + 1][i];
        lines[3][i] = args.widened(below(columns[i], args.row(y), args.source_pitch));
      }
    };
    for (int y = top - 2; y <= top; y++) advance(y);

    float sizes[3][3] = {};
    float2 g = {};
#pragma unroll 4
    for (int r = -2; r < ROWS; r++) {
      advance(top + r + 3);
      for (int i = 0; i < 3; i++) sizes[0][i] = sizes[1][i], sizes[1][i] = sizes[2][i];
      sizes[2][1] = edge(lines[0], lines[1], lines[2]);
      sizes[2][0] = __shfl_up_sync(WARP, sizes[2][1], 1);
      sizes[2][2] = __shfl_down_sync(WARP, sizes[2][1], 1);
      if (r >= 0 && sizes[1][1] >= args.low && is_ridge(sizes, g)) {
        ridges |= 1u << r;
        strong |= unsigned(sizes[1][1] >= args.threshold) << r;
      }
      g = gradient(lines[0], lines[1], lines[2]);
    }
  }
};

extern "C" __global__ void __launch_bounds__(THREADS) find_ridges(const Arguments args) {
  // Lanes 0 and 31 only supply their neighbours. Nor does the frame's border have ridges.
  const int2 tile = args.tile(SPAN, ROWS);
  const int lane = threadIdx.x % 32, own = threadIdx.x / 32 * 30 + lane - 1, x = tile.x + own;
  const int inner_rows = args.height - 1 - tile.y;
  const bool stores = lane >= 1 && lane <= 30;
  unsigned inside = inner_rows < ROWS ? (1u << inner_rows) - 1 : ~0u;
  inside = stores && x > 0 && x + 1 < args.width ? inside & ~unsigned(tile.y == 0) : 0;
  const Column found(args, x, tile.y);
  const unsigned ridges = found.ridges & inside;
  unsigned strong = found.strong & inside;

  // Within the tile, a node is a run of ridges down a column.
  __shared__ unsigned columns[SPAN], parents[ROWS / 2 * SPAN];
  const Sets<true> sets{parents};
  const auto node = [](int column, int first) { return unsigned(first / 2 * SPAN + column + 1); };
  if (stores) columns[own] = ridges;
  each_run(ridges, [&](int first, unsigned run) {
    parents[node(own, first) - 1] = run & strong ? 0 : node(own, first);
  });
  __syncthreads();
  each_run(own > 0 ? ridges : 0, [&](int first, unsigned run) {
    const unsigned left = columns[own - 1];
    each_run(left & (run | run << 1 | run >> 1), [&](int touching, unsigned) {
      const int start = 32 - __clz(~left & ((1u << touching) - 1));
      sets.join(node(own, first), node(own - 1, start));
    });
  });
  __syncthreads();
  each_run(ridges, [&](int first, unsigned run) {
    const unsigned root = sets.root(node(own, first));
    if (!root) strong |= run;
    if (!root) return;
    // A run starts in one of the two rows that its node stands for.
    const int column = (root - 1) % SPAN, pair = (root - 1) / SPAN * 2;
    const int row = pair + !(columns[column] >> pair & 1);
    each_bit(run, [&](int r) {
      frame_sets(args).parents[frame_node(args, x, tile.y + r) - 1] =
          frame_node(args, tile.x + column, tile.y + row);
    });
  });

  if (!stores || x >= args.width) return;
  Result* first = args.result_row(tile.y) + x;
#pragma unroll
  for (int r = 0; r < ROWS; r++)
    if (r <= inner_rows)
      below(first, r, args.result_pitch) = strong >> r & 1 ? OUTLINE : ridges >> r & 1;
}

// Joins a ridge with the three pixels one step back, where a step is (1, 0) or (0, 1). The frame's
// outermost pixels are never ridges, so those three are inside it.
__device__ void join_back(const Arguments& args, int x, int y, int across, int down) {
  if (x >= args.width || y >= args.height || !args.result_row(y)[x]) return;
  const auto node = [&](int x, int y) {
    return args.result_row(y)[x] == OUTLINE ? 0 : frame_node(args, x, y);
  };
  for (int i = -1; i <= 1; i++) {
    const int column = x - across + i * down, row = y - down + i * across;
    if (args.result_row(row)[column]) frame_sets(args).join(node(x, y), node(column, row));
  }
}

extern "C" __global__ void __launch_bounds__(THREADS) join_tiles(const Arguments args) {
  const int2 tile = args.tile(SPAN, ROWS);
  if (threadIdx.x < SPAN) join_back(args, tile.x + threadIdx.x, tile.y, 0, 1);
  if (threadIdx.x < ROWS) join_back(args, tile.x, tile.y + threadIdx.x, 1, 0);
}

extern "C" __global__ void __launch_bounds__(THREADS) keep_linked(const Arguments args) {
  const int2 tile = args.tile(SPAN, ROWS);
  const int x = tile.x + threadIdx.x;
  if (threadIdx.x >= SPAN || x >= args.width) return;
  Result* first = args.result_row(tile.y) + x;
  unsigned undecided = 0;
#pragma unroll
  for (int r = 0; r < ROWS; r++)
    if (tile.y + r < args.height)
      undecided |= unsigned(below(first, r, args.result_pitch) == UNDECIDED) << r;
  each_bit(undecided, [&](int r) {
    const bool linked = !frame_sets(args).root(frame_node(args, x, tile.y + r));
    below(first, r, args.result_pitch) = linked ? OUTLINE : 0;
  });
}
