// Edges at the speed of memory.
//
// A thread holds N x DEPTH pixels in registers and takes its left and right neighbours from the
// next lanes. Every load and store is an aligned vector, whatever the width or the pointers:
// a row that starts off alignment is slid into place across the warp. Lanes 0 and 31 only
// supply neighbours and that slack, so a warp yields 30 N columns.
//
// The host defines
//   ALIGNED      1 if every row starts and ends on a vector boundary
//   DRIFT        the row pitch modulo N, if it is the same in source and result; else 0
//   TRANSPOSED   1 if each row of the source is to become a column of the result
#include "pool.cuh"
#include "vector.cuh"

constexpr int LANES = 30;
constexpr int N = SPAN / LANES;
constexpr int DEPTH = ROWS / (THREADS / 32);  // the warps of a block lie one below another
constexpr int SLACK = ALIGNED ? 0 : N - 1;

// How many samples past a vector boundary the pointer is. If that is KNOWN from the row's
// number, the shifts are resolved at compile time.
template <bool KNOWN, typename T>
__device__ int misalignment(const T* pointer, int row = 0) {
  if (KNOWN) return (row + N) * DRIFT % N;
  return ALIGNED ? 0 : unsigned((unsigned long long)pointer) / sizeof(T) % N;
}

// A small integer is placed in the mantissa of 2^23, which is quicker than a conversion. That
// offset cancels in the differences.
template <typename T>
__device__ Sample unpack(const Arguments& args, const Vector<T, N>& vector, int i) {
  if constexpr (EXACT && VALUE != IMAGE) {
    constexpr bool SHORT = sizeof(T) == 2;
    const unsigned signs = T(-1) > 0 ? 0 : SHORT ? 0x80008000 : 0x80808080;
    const unsigned picks = SHORT ? (i % 2 ? 0x7432 : 0x7410) : 0x7440 + i % 4;
    return __uint_as_float(__byte_perm(vector.words[i * sizeof(T) / 4] ^ signs, 0x4b000000, picks));
  } else {
    return args.widened(vector.get(i));
  }
}

// Passes to take(row, values) the values of N columns from x, for DEPTH rows from y. Returns whether
// they are exact.
template <bool KNOWN = false, bool QUICK = false, typename Take>
__device__ bool filter_rows(const Arguments& args, int x, int y, Take take) {
  const Source* rows[DEPTH + 2];
  int skips[DEPTH + 2];
  for (int r = 0; r < DEPTH + 2; r++) {
    rows[r] = args.source_row(y + r - 1);
    skips[r] = misalignment<KNOWN>(rows[r] + x, r - 1);
  }

  // Every load is in flight before the first is used.
  Vector<Source, N> loaded[DEPTH + 2] = {};
  if (ALIGNED || (x >= SLACK && x + N <= args.width)) {
    const unsigned from = ALIGNED ? min(max(x, 0), args.width - N) : x;
    for (int r = 0; r < DEPTH + 2; r++)
      loaded[r] = *(const Vector<Source, N>*)(rows[r] + (from - skips[r]));
  } else if (x - SLACK <= args.right) {
#pragma unroll
    for (int r = 0; r < DEPTH + 2; r++)
      for (int i = 0; i < N; i++) loaded[r].set(i, rows[r][args.column(x - skips[r] + i)]);
  }

  bool exact = true;
  Sample lines[DEPTH + 2][N + 2];
#pragma unroll
  for (int r = 0; r < DEPTH + 2; r++) {
    if (VALUE == IMAGE && (r == 0 || r > DEPTH)) continue;
    if (!ALIGNED) loaded[r] = loaded[r].slide(loaded[r].of_lane(threadIdx.x + 1), skips[r]);
    Sample* line = lines[r];
    for (int i = 0; i < N; i++) line[i + 1] = unpack(args, loaded[r], i);
    Number values[N];
    if (VALUE == IMAGE) {
      for (int i = 0; i < N; i++) values[i] = line[i + 1];
      take(y + r - 1, values);
      continue;
    }
    line[0] = __shfl_up_sync(WARP, line[N], 1);
    line[N + 1] = __shfl_down_sync(WARP, line[1], 1);
    if (ALIGNED && x == 0) line[0] = line[1];
    if (ALIGNED && x + N == args.width) line[N + 1] = line[N];
    if (r < 2) continue;
    exact &= edges<N, QUICK>(lines[r - 2], lines[r - 1], line, (float*)values);
    take(y + r - 2, values);
  }
  return exact;
}

template <bool KNOWN>
__device__ bool filter_and_store(const Arguments& args, int from, int top, bool stores) {
  const int x = from - args.left, end = args.right - args.left;
  return filter_rows<KNOWN, true>(args, from, top, [&](int y, const Number* values) {
    Vector<Result, N> vector;
    for (int i = 0; i < N; i++) vector.set_bits(i, result_bits(args, values[i]));
    Result* row = args.result_row(y - args.top);
    const int skip = misalignment<KNOWN>(row, y - top), at = x - skip;
    if (!ALIGNED) {
      const Vector<Result, N> slid = vector.of_lane(threadIdx.x - 1).slide(vector, N - skip);
      if (skip) vector = slid;
    }
    if (!stores || y >= args.bottom) return;
    if (x >= SLACK && x + N <= end) {
      vector.store(row + at);
    } else if (!ALIGNED && at < end) {
      for (int i = 0; i < N; i++)
        if (unsigned(at + i) < unsigned(end)) row[at + i] = vector.get(i);
    }
  });
}

// Recomputes the pixels of the rare lanes whose quick l2 may be inexact. Doing so afterwards keeps
// branches out of the first pass.
__device__ void redo_inexact(const Arguments& args, int left, int top, bool exact) {
  __syncwarp();
  for (unsigned lanes = __ballot_sync(WARP, !exact); lanes; lanes &= lanes - 1)
#pragma unroll 1
    for (int n = threadIdx.x % 32; n < N * DEPTH; n += 32) {
      const int lane = __ffs(lanes) - 1, x = left + (lane - 1) * N + n % N, y = top + n / N;
      if (x < args.left || x >= args.right || y >= args.bottom) continue;
      const float value = edge_at(x, y, [&](int x, int y) { return args.sample(x, y); });
      store(args, x - args.left, y - args.top, value);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) run(const Arguments args) {
  const int lane = threadIdx.x % 32, own = (lane - 1) * N;
  const bool stores = lane >= 1 && lane <= LANES;

  if constexpr (POOLED) {
    pool(args, [&](int x, int top, int bottom, Columns& columns) {
      Cell cells[N];
      for (Cell& cell : cells) cell = Cell::none();
      for (int first = top; first < bottom; first += DEPTH)
        filter_rows(args, x + own, first, [&](int y, const Number* values) {
          if (y < bottom)
            for (int i = 0; i < N; i++) cells[i].add(values[i]);
        });
      if (stores)
        for (int i = 0; i < N; i++) columns[own + i] = cells[i];
    });
  } else if constexpr (TRANSPOSED) {
    // The gaps spread both a row and a column over the banks of shared memory.
    __shared__ unsigned transposed[ROWS][(SPAN + SPAN / 8) | 1];
    const int2 tile = args.tile(SPAN, ROWS);
    filter_rows(args, tile.x + own, tile.y + threadIdx.x / 32 * DEPTH,
                [&](int y, const Number* values) {
                  for (int i = 0; stores && i < N; i++)
                    transposed[y - tile.y][own + i + (own + i) / 8] = result_bits(args, values[i]);
                });
    __syncthreads();
    const int y = threadIdx.x % ROWS, columns = min(SPAN, args.right - tile.x);
    if (tile.y + y >= args.bottom) return;
    for (int x = threadIdx.x / ROWS; x < columns; x += THREADS / ROWS)
      args.result_row(tile.x + x)[tile.y + y] = as_result(transposed[y][x + x / 8]);
  } else {
    const int2 tile = args.tile(SPAN, ROWS);
    const int x = tile.x + own, top = tile.y + threadIdx.x / 32 * DEPTH;
    const bool known = DRIFT && top > 0 && top + DEPTH < args.height &&
                          !misalignment<false>(args.source_row(top) + tile.x) &&
                          !misalignment<false>(args.result_row(top - args.top));
    const bool exact = known ? filter_and_store<true>(args, x, top, stores)
                                  : filter_and_store<false>(args, x, top, stores);
    if (VALUE == L2) redo_inexact(args, tile.x, top, exact);
  }
}
