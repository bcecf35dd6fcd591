// Gives room in a page to the first ray, and to as many more as fit, from their counts in `from`.
// One workgroup does it all, with a run of rays for each thread.
layout(local_size_x = GROUP_SIZE) in;

#include "page.glsl"

shared uint64_t run_totals[GROUP_SIZE];
shared uint fitting, total, most;

uint room_of(uint ray) { return min(Words(p.from)[ray].v, ray == 0 ? p.first_capacity : NONE); }

void main() {
    uint local = local_index(), run = (p.count + GROUP_SIZE - 1) / GROUP_SIZE;
    uint first = min(local * run, p.count), end = min(first + run, p.count);
    uint64_t sum = 0;
    for (uint ray = first; ray < end; ray++) sum += room_of(ray);
    run_totals[local] = sum;
    if (local == 0) fitting = total = most = 0;
    barrier();

    sum = 0;
    for (uint other = 0; other < local; other++) sum += run_totals[other];
    uint ray = first, own_most = 0;
    for (; ray < end && (ray == 0 || sum + room_of(ray) <= p.capacity); ray++) {
        own_most = max(own_most, room_of(ray));
        sum += room_of(ray);
        page_rooms(p.page)[ray + 1].v = uint(sum);
    }
    if (ray > first) {
        atomicMax(fitting, ray);
        atomicMax(total, uint(sum));
        atomicMax(most, own_most);
    }
    barrier();
    if (local != 0) return;
    Pages page = Pages(p.page);
    page.v = Page(page.v.from, page.v.to, fitting, total, Words(p.from).v, most);
    page_rooms(p.page).v = 0;
}
