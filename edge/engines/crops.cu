// Cuts a batch of crops from a frame. It computes what `edge.images.resize` does: halve while both sides are at
// least twice too long, then interpolate. Each of those steps takes two pixels along an axis, so an output pixel is
// a weighted sum over every path back through them, and no step needs memory of its own.

struct Tap {
    int at;
    float weight;
};

// Follows pixel `at` of a crop back to its window. Each bit of `path` picks the nearer or the further of two pixels.
__device__ Tap trace(int at, int side, int window_side, int halvings, int path) {
    float weight = 1.0f;
    for (int level = halvings; level >= 0; --level, path >>= 1) {
        const int source_side = window_side >> level;
        const float centre = fminf(fmaxf((at + 0.5f) * source_side / side - 0.5f, 0.0f), source_side - 1.0f);
        const int before = (int)centre;
        weight *= (path & 1) ? centre - before : 1.0f - (centre - before);
        at = min(before + (path & 1), source_side - 1);
        side = source_side;
    }
    return {at, weight};
}

// One thread an output pixel, and one layer of the grid a crop. A window is left, top, right, bottom.
extern "C" __global__ void cut_crops(
    const unsigned char* frame, int frame_width, const int* windows, unsigned char* crops, int side) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= side || y >= side) return;
    const int* window = windows + 4 * blockIdx.z;
    const int width = window[2] - window[0], height = window[3] - window[1];
    int halvings = 0;
    while ((min(width, height) >> halvings) >= 2 * side) ++halvings;

    float sums[3] = {0.0f, 0.0f, 0.0f};
    for (int down = 0; down < (2 << halvings); ++down) {
        const Tap row = trace(y, side, height, halvings, down);
        for (int across = 0; across < (2 << halvings); ++across) {
            const Tap column = trace(x, side, width, halvings, across);
            const unsigned char* pixel = frame + 3 * ((window[1] + row.at) * frame_width + window[0] + column.at);
            for (int channel = 0; channel < 3; ++channel) sums[channel] += row.weight * column.weight * pixel[channel];
        }
    }
    unsigned char* result = crops + 3 * ((blockIdx.z * side + y) * side + x);
    for (int channel = 0; channel < 3; ++channel) result[channel] = (unsigned char)(sums[channel] + 0.5f);
}
