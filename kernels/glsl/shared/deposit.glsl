// Adding energy, in fixed point, to a hash table that should stay under half full.

#include "path.glsl"

const uint PROBES = 128;

// A slot's two words are each set once, so no 64-bit atomic is needed.
void deposit(uvec2 key, int64_t amount) {
    if (amount == 0) return;
    uint hash = (key.y ^ key.x * 0x85ebca6bu) * 0x9e3779b9u;
    hash ^= hash >> 15;
    for (uint probe = 0; probe < PROBES; probe++) {
        uint slot = hash + probe & SETTINGS.key_mask;
        Words first = Words(SETTINGS.keys) + 2 * slot, second = first + 1;
        uint found = atomicCompSwap(first.v, NONE, key.x);
        if (found != NONE && found != key.x) continue;
        found = atomicCompSwap(second.v, NONE, key.y);
        if (found != NONE && found != key.y) continue;
        add_wide(SETTINGS.amounts + 8 * slot, uint64_t(amount));
        return;
    }
    Statuses(SETTINGS.status).v.taken = 1;
}

// As `deposit`, by every lane of the subgroup. With few keys, they first add up among themselves.
void deposit_together(uvec2 key, int64_t amount) {
    bool is_open = amount != 0;
    for (uint turn = 0; turn < 4 && subgroupAny(is_open); turn++) {
        uint leader = subgroupBallotFindLSB(subgroupBallot(is_open));
        uvec2 led = subgroupShuffle(key, leader);
        bool joins = is_open && key == led;
        uint64_t own = joins ? uint64_t(amount) : 0ul;
        uvec3 sums = subgroupAdd(uvec3(uint(own), uint(own >> 22), uint(own >> 44)) & 0x3fffffu);
        int64_t total = int64_t(uint64_t(sums.x) + (uint64_t(sums.y) << 22) + (uint64_t(sums.z) << 44));
        if (joins) amount = gl_SubgroupInvocationID == leader ? total : 0l;
        is_open = is_open && !joins;
    }
    deposit(key, amount);
}
