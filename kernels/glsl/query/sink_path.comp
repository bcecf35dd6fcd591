// Writes a field that has one element for each path, or lists the deposits as entries of a tally.

layout(local_size_x = GROUP_SIZE) in;

#include "path.glsl"

void list_deposit(uint slot) {
    uvec2 amount = slot <= SETTINGS.key_mask ? Pairs(SETTINGS.amounts)[slot].v : uvec2(0);
    uvec4 listed = subgroupBallot(amount != uvec2(0));
    uint first = 0, count = subgroupBallotBitCount(listed);
    Statuses status = Statuses(SETTINGS.status);
    if (subgroupElect() && count != 0) first = atomicAdd(status.v.entries, count);
    uint place = subgroupBroadcastFirst(first) + subgroupBallotExclusiveBitCount(listed);
    if (amount != uvec2(0) && place < p.capacity) Quads(p.values)[place].v = uvec4(Pairs(SETTINGS.keys)[slot].v, amount);
}

void main() {
    uint i = thread_index();
    if (p.field == FIELD_TALLY) {
        list_deposit(i);
    } else if (i < SETTINGS.count) {
        Path path = load_path(SETTINGS.paths, i);
        float value = p.field == FIELD_LENGTH ? path.travelled : of_band(SETTINGS.energies, 0).v;
        Words(p.values)[i].v = p.field == FIELD_COUNT ? path.counts % ONE_REFLECTION : floatBitsToUint(value);
    }
}
