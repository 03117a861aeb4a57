// N samples side by side, held as whole words so that they are loaded, stored and shuffled as such.
#pragma once
#include "samples.cuh"

template <typename T, int N>
struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) Vector {
  static constexpr int WORDS = N * sizeof(T) / 4;
  unsigned words[WORDS];

  // Assigning the struct would compile to a store for each word.
  __device__ void store(T* to) const {
    if constexpr (WORDS == 4) __stwb((uint4*)to, {words[0], words[1], words[2], words[3]});
    else if constexpr (WORDS == 2) __stwb((uint2*)to, {words[0], words[1]});
    else __stwb((unsigned*)to, words[0]);
  }

  __device__ Vector of_lane(int lane) const {
    Vector other;
    for (int i = 0; i < WORDS; i++) other.words[i] = __shfl_sync(WARP, words[i], lane);
    return other;
  }

  // The N samples from place `skip` of this vector followed by `next`. Moving by each power of
  // two in turn keeps every index constant, and so the words in registers.
  __device__ Vector slide(const Vector& next, int skip) const {
    const int bytes = skip * sizeof(T);
    unsigned both[2 * WORDS];
    for (int i = 0; i < WORDS; i++) both[i] = words[i], both[WORDS + i] = next.words[i];
    for (int by = WORDS / 2; by > 0; by /= 2)
      for (int i = 0; i + by < 2 * WORDS; i++) both[i] = bytes & 4 * by ? both[i + by] : both[i];
    Vector slid;
    for (int i = 0; i < WORDS; i++)
      slid.words[i] = __funnelshift_r(both[i], both[i + 1], (bytes & 3) * 8);
    return slid;
  }

  using Bits = Either<sizeof(T) == 8, unsigned long long, unsigned>;

  __device__ T get(int i) const {
    const int byte = i * sizeof(T);
    Bits bits = words[byte / 4] >> byte % 4 * 8;
    if constexpr (sizeof(T) == 8) bits |= Bits(words[byte / 4 + 1]) << 32;
    T sample;
    memcpy(&sample, &bits, sizeof(T));
    return sample;
  }

  // Samples are set in order, each from the low end of `bits`.
  __device__ void set_bits(int i, Bits bits) {
    const int byte = i * sizeof(T);
    constexpr unsigned ABOVE[] = {0, 0x6540, 0x5410, 0x4210};  // keeps the bytes that are set
    words[byte / 4] = byte % 4 ? __byte_perm(words[byte / 4], bits, ABOVE[byte % 4]) : bits;
    if constexpr (sizeof(T) == 8) words[byte / 4 + 1] = bits >> 32;
  }

  __device__ void set(int i, T sample) {
    Bits bits = 0;
    memcpy(&bits, &sample, sizeof(T));
    set_bits(i, bits);
  }
};
