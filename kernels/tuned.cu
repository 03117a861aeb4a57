// Edges at the speed of memory.
//
// A thread holds N x DEPTH pixels in registers and takes its left and right neighbours from the
// next lanes. Every load and store is an aligned vector, whatever the width or the pointers:
// a row that starts off alignment is slid into place across the warp. Lanes 0 and 31 only
// supply neighbours and that slack, so a warp yields 30 N columns.
//
// The host defines ALIGNED as 1 if every row starts and ends on a vector boundary.
#include "pool.cuh"

constexpr int LANES = 30;
constexpr int N = SPAN / LANES;
constexpr int DEPTH = ROWS / (THREADS / 32);  // the warps of a block lie one below another
constexpr int SLACK = ALIGNED ? 0 : N - 1;
constexpr unsigned WARP = 0xffffffff;

template <typename T>
struct alignas(N * sizeof(T)) Vector {
  static constexpr int WORDS = N * sizeof(T) / 4;
  unsigned words[WORDS];

  // Assigning the struct would compile to a store for each word.
  __device__ void store(T* to) const {
    if constexpr (WORDS == 4) __stwb((uint4*)to, {words[0], words[1], words[2], words[3]});
    else __stwb((uint2*)to, {words[0], words[1]});
  }

  __device__ Vector of_lane(int lane) const {
    Vector other;
    for (int i = 0; i < WORDS; i++) other.words[i] = __shfl_sync(WARP, words[i], lane);
    return other;
  }

  // The N samples from place `skip` of this vector followed by `next`. Moving by 8, 4 and 2
  // bytes in turn keeps every index constant, and so the words in registers.
  __device__ Vector slide(const Vector& next, int skip) const {
    const int bytes = skip * sizeof(T);
    unsigned both[2 * WORDS];
    for (int i = 0; i < WORDS; i++) both[i] = words[i], both[WORDS + i] = next.words[i];
    for (int by = WORDS / 2; by > 0; by /= 2)
      for (int i = 0; i + by < 2 * WORDS; i++) both[i] = bytes & 4 * by ? both[i + by] : both[i];
    Vector slid;
    for (int i = 0; i < WORDS; i++)
      slid.words[i] = __funnelshift_r(both[i], both[i + 1], (bytes & 2) * 8);
    return slid;
  }

  // Sample i's bits; a 16-bit one is in the low half.
  __device__ unsigned get(int i) const {
    return sizeof(T) == 4 ? words[i] : words[i / 2] >> i % 2 * 16;
  }

  // Samples are set in order.
  __device__ void set(int i, unsigned bits) {
    if (sizeof(T) == 4) words[i] = bits;
    else words[i / 2] = i % 2 ? __byte_perm(words[i / 2], bits, 0x5410) : bits;
  }
};

// How many samples past a vector boundary the pointer is.
template <typename T>
__device__ int misalignment(const T* pointer) {
  return ALIGNED ? 0 : unsigned((unsigned long long)pointer) / sizeof(T) % N;
}

constexpr float OFFSET = FLOAT_SOURCE ? 0 : 8388608 + (Source(-1) < 0 ? 32768 : 0);

// Sample i plus OFFSET. A 16-bit sample is placed in the mantissa of 2^23, which is quicker than
// a conversion; the offset cancels in the differences.
__device__ inline float unpack(const Vector<Source>& vector, int i) {
  if (FLOAT_SOURCE) return __uint_as_float(vector.words[i]);
  const unsigned word = vector.words[i / 2] ^ (Source(-1) < 0 ? 0x80008000 : 0);
  return __uint_as_float(__byte_perm(word, 0x4b000000, i % 2 ? 0x7432 : 0x7410));
}

// Hands take(row, values) the values of N columns from x, for DEPTH rows from y.
template <typename Take>
__device__ void filter_rows(const Job& job, int x, int y, Take take) {
  const Source* rows[DEPTH + 2];
  int skips[DEPTH + 2];
  for (int r = 0; r < DEPTH + 2; r++) {
    rows[r] = job.source_row(y + r - 1);
    skips[r] = misalignment(rows[r] + x);
  }

  // Every load is in flight before the first is used.
  Vector<Source> loaded[DEPTH + 2] = {};
  if (ALIGNED || (x >= SLACK && x + N <= job.width)) {
    const unsigned from = ALIGNED ? min(max(x, 0), job.width - N) : x;
    for (int r = 0; r < DEPTH + 2; r++)
      loaded[r] = *(const Vector<Source>*)(rows[r] + (from - skips[r]));
  } else if (x - SLACK <= job.right) {
#pragma unroll
    for (int r = 0; r < DEPTH + 2; r++)
      for (int i = 0; i < N; i++) {
        const Source sample = rows[r][job.column(x - skips[r] + i)];
        loaded[r].set(i, FLOAT_SOURCE ? __float_as_uint(sample) : (unsigned short)sample);
      }
  }

  float lines[DEPTH + 2][N + 2];
#pragma unroll
  for (int r = 0; r < DEPTH + 2; r++) {
    if (VALUE == IMAGE && (r == 0 || r > DEPTH)) continue;
    if (!ALIGNED) loaded[r] = loaded[r].slide(loaded[r].of_lane(threadIdx.x + 1), skips[r]);
    float* line = lines[r];
    for (int i = 0; i < N; i++) line[i + 1] = unpack(loaded[r], i);
    float values[N];
    if (VALUE == IMAGE) {
      for (int i = 0; i < N; i++) values[i] = line[i + 1] - OFFSET;
      take(y + r - 1, values);
      continue;
    }
    line[0] = __shfl_up_sync(WARP, line[N], 1);
    line[N + 1] = __shfl_down_sync(WARP, line[1], 1);
    if (ALIGNED && x == 0) line[0] = line[1];
    if (ALIGNED && x + N == job.width) line[N + 1] = line[N];
    if (r < 2) continue;
    edges<N>(lines[r - 2], lines[r - 1], line, values);
    take(y + r - 2, values);
  }
}

extern "C" __global__ void __launch_bounds__(THREADS) run(const Job job) {
  const int lane = threadIdx.x % 32, own = (lane - 1) * N;
  const bool yields = lane >= 1 && lane <= LANES;

  if constexpr (POOLED) {
    pool(job, [&](int x, int top, int bottom, Columns& columns) {
      Cell cells[N];
      for (Cell& cell : cells) cell = Cell::none();
      for (int first = top; first < bottom; first += DEPTH)
        filter_rows(job, x + own, first, [&](int y, const float* values) {
          if (y < bottom)
            for (int i = 0; i < N; i++) cells[i].add(values[i]);
        });
      if (yields)
        for (int i = 0; i < N; i++) columns[own + i] = cells[i];
    });
  } else {
    const int2 tile = job.tile(SPAN, ROWS);
    const int x = tile.x + own - job.left, end = job.right - job.left;
    const int top = tile.y + threadIdx.x / 32 * DEPTH;
    filter_rows(job, tile.x + own, top, [&](int y, const float* values) {
      Vector<Result> vector;
      for (int i = 0; i < N; i++) vector.set(i, result_bits(job, values[i]));
      Result* row = job.result_row(y - job.top);
      const int skip = misalignment(row), at = x - skip;
      if (!ALIGNED) {
        const Vector<Result> slid = vector.of_lane(lane - 1).slide(vector, N - skip);
        if (skip) vector = slid;
      }
      if (!yields || y >= job.bottom) return;
      if (x >= SLACK && x + N <= end) {
        vector.store(row + at);
      } else if (!ALIGNED && at < end) {
        for (int i = 0; i < N; i++)
          if (unsigned(at + i) < unsigned(end)) row[at + i] = as_result(vector.get(i));
      }
    });
  }
}
