// Finds the lowest and highest of 64-bit integers, leaving out nodata. The result is two of them.
#include "copy.cuh"

extern "C" __global__ void run(const Copy copy) {
  const Share own = copy.share();
  From* range = (From*)copy.result;
  for (int i = 0; i < own.count; i++) {
    const From value = copy.sample(own, i);
    if (copy.is_nodata(value)) continue;
    if (value < __ldcg(range)) atomicMin(range, value);
    if (value > __ldcg(range + 1)) atomicMax(range + 1, value);
  }
}
