// Gathers a workgroup's boxes, and adds them to the survey. The workgroup has 256 threads.

#include "build.glsl"

shared uint survey_bounds[6];
shared uint survey_sizes[256];
shared uint survey_count;
Box survey_box;
uint survey_seen;

void begin_survey() {
    survey_box = no_box();
    survey_seen = 0;
    survey_sizes[local_index()] = 0;
    if (local_index() < 6) survey_bounds[local_index()] = 0;
    if (local_index() == 0) survey_count = 0;
    barrier();
}

void add_to_survey(Box box) {
    survey_box = join(survey_box, box);
    survey_seen++;
    atomicAdd(survey_sizes[exponent_of(largest(half_size(box))) + 127], 1);
}

void end_survey(uint64_t survey) {
    vec3 low = subgroupMin(survey_box.low), high = subgroupMax(survey_box.high);
    uint seen = subgroupAdd(survey_seen);
    if (subgroupElect()) {
        [[unroll]] for (uint axis = 0; axis < 3; axis++) {
            atomicMax(survey_bounds[axis], ~ordered_bits(low[axis]));
            atomicMax(survey_bounds[axis + 3], ordered_bits(high[axis]));
        }
        atomicAdd(survey_count, seen);
    }
    barrier();
    uint i = local_index();
    Surveys totals = Surveys(survey);
    if (i < 6) raise_to(Words(survey) + i, survey_bounds[i]);
    if (i == 0) atomicAdd(totals.v.live_faces, survey_count);
    if (survey_sizes[i] != 0) atomicAdd(totals.v.sizes[i], survey_sizes[i]);
}
