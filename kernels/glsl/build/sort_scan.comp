// Turns the counts of one digit into the sum over earlier tiles, and writes its total.

layout(local_size_x = GROUP_SIZE) in;

#include "sort.glsl"

void main() {
    Words counts = tile_counts(group_index());
    uint run = (tile_count() + GROUP_SIZE - 1) / GROUP_SIZE;
    uint first = local_index() * run, end = min(first + run, tile_count()), sum = 0;
    for (uint tile = first; tile < end; tile++) sum += counts[tile].v;
    sum = sum_before(sum);
    for (uint tile = first; tile < end; tile++) {
        uint count = counts[tile].v;
        counts[tile].v = sum;
        sum += count;
    }
    if (local_index() == GROUP_SIZE - 1) digit_totals()[group_index()].v = sum;
}
