// The samples less `black`, without hot and dead pixels, and missing beside any that lie outside
// `low` to `threshold`. Automatic values are measured on this. `despiked` in
// engines/cpu/pixels.py explains the test.
#include "pool.cuh"

// Unlike fminf and fmaxf, these treat NaN as the CPU engine does.
__device__ float least(float a, float b) { return a < b ? a : b; }
__device__ float most(float a, float b) { return a > b ? a : b; }

extern "C" __global__ void run(const Arguments args) {
  each_pixel(args, [&](int x, int y) {
    const auto at = [&](int n) {
      return float(Real(args.sample(x + n % 3 - 1, y + n / 3 - 1)) - Real(args.black));
    };
    const float own = at(4);
    float top = least(at(0), at(8)), lowest = top, bottom = most(at(0), at(8)), highest = bottom;
    for (int n = 1; n < 4; n++) {
      const float lower = least(at(n), at(8 - n)), higher = most(at(n), at(8 - n));
      top = most(top, lower), lowest = least(lowest, lower);
      bottom = least(bottom, higher), highest = most(highest, higher);
    }
    const bool hot = top > lowest && own - top > __fmul_rn(SPIKE, top - lowest);
    const bool dead = highest > bottom && bottom - own > __fmul_rn(SPIKE, highest - bottom);
    const bool outside = least(lowest, own) < args.low || most(highest, own) > args.threshold;
    return outside ? missing() : hot ? top : dead ? bottom : own;
  });
}
