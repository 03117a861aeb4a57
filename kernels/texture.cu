// Edges from nine texture fetches a pixel: the counterpart of the sample's SobelTex.
// The texture's clamp mode replicates the border.
#include "pool.cuh"

extern "C" __global__ void run(const Job job) {
  each_pixel(job, [&](int x, int y) {
    float near[3][3];
    for (int row = 0; row < 3; row++)
      for (int column = 0; column < 3; column++)
        near[row][column] = tex2D<Source>(job.texture, x + column - 1, y + row - 1);
    return edge(near[0], near[1], near[2]);
  });
}
