// Runs the real crop kernel on the CPU, one CUDA thread after another.
#include <algorithm>
#include <cmath>

#define __device__
#define __global__
using std::min;

struct Index {
    unsigned x, y, z;
};
static Index blockIdx, blockDim, threadIdx;

#include "crops.cu"

// The arguments as the driver gets them: packed, with each at its natural alignment.
struct Arguments {
    const unsigned char* frame;
    int frame_width;
    const int* windows;
    unsigned char* crops;
    int side;
};

template <typename Body>
static void each(Index& at, const Index& size, Body body) {
    for (at.z = 0; at.z < size.z; ++at.z)
        for (at.y = 0; at.y < size.y; ++at.y)
            for (at.x = 0; at.x < size.x; ++at.x) body();
}

extern "C" void launch(const Index* grid, const Index* block, const Arguments* given) {
    blockDim = *block;
    each(blockIdx, *grid, [=] {
        each(threadIdx, *block, [=] {
            cut_crops(given->frame, given->frame_width, given->windows, given->crops, given->side);
        });
    });
}
