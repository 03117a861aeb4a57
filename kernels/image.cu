// The image itself, scaled: the counterpart of the sample's SobelCopyImage. It also copies
// regions of what another kernel has computed for the whole frame.
#include "pool.cuh"

extern "C" __global__ void run(const Arguments args) {
  each_pixel(args, [&](int x, int y) { return Real(args.sample(x, y)); });
}
