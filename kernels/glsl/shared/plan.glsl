// The cheapest collapse of a binary subtree into wide nodes (Ylitie, Karras and Laine 2017).

#include "base.glsl"

// Word i is the least area of all wide nodes below, as a float, if the subtree may take i + 1 slots.
// A leaf's are zero. The last word has its shares.
struct Plan { uvec4 few; uvec4 many; };

// Three bits from bit 3 * (slots - 2): how many of them the left child gets, or 0 if the fork had
// better stay one node. With all 8, the fork is the node and its slots are shared out.
uint shares_of(Plan plan) { return plan.many.w; }

uint left_share(uint shares, uint slots) { return shares >> 3 * (slots - 2) & 7u; }

float cost_with(Plan plan, uint slots) {
    return uintBitsToFloat(slots <= 4 ? plan.few[(slots - 1) % 4] : plan.many[(slots - 1) % 4]);
}

// For the fork of two subtrees, whose box has this `area`.
Plan plan_of(Plan left, Plan right, float area) {
    // Costs are not negative, so they compare as integers, whose low bits can carry the left share.
    uint best[WIDTH + 1];
    [[unroll]] for (uint slots = 2; slots <= WIDTH; slots++) {
        best[slots] = NONE;
        [[unroll]] for (uint share = 1; share < slots; share++) {
            float cost = cost_with(left, share) + cost_with(right, slots - share);
            best[slots] = min(best[slots], floatBitsToUint(cost) & ~7u | share);
        }
    }
    best[1] = floatBitsToUint(uintBitsToFloat(best[WIDTH]) + area + 1e-30) + 8 & ~7u;
    uint shares = (best[WIDTH] & 7u) << 3 * (WIDTH - 2);
    [[unroll]] for (uint slots = 2; slots < WIDTH; slots++) {
        best[slots] = min(best[slots], best[1]);
        shares |= (best[slots] & 7u) << 3 * (slots - 2);
    }
    return Plan(uvec4(best[1], best[2], best[3], best[4]), uvec4(best[5], best[6], best[7], shares));
}

// A plan in which the fork stays one node, however many slots it is offered.
Plan sealed(Plan plan) { return Plan(plan.few.xxxx, uvec4(plan.few.xxx, shares_of(plan) & 7u << 3 * (WIDTH - 2))); }
