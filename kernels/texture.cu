// Edges from nine texture fetches a pixel: the counterpart of the sample's SobelTex.
// The texture's clamp mode replicates the border.
#include "pool.cuh"

extern "C" __global__ void run(const Arguments args) {
  each_pixel(args, [&](int x, int y) {
    return edge_at(x, y, [&](int x, int y) { return tex2D<Source>(args.texture, x, y); });
  });
}
