/* NMS that keeps very many boxes, shared by the CPU and the GPU. Testing each candidate against all
 * that were kept is quadratic, so the kept boxes go into a hierarchical hash grid (Ericson,
 * Real-Time Collision Detection, 7.2), with a level for each power of two of the longer side.
 *
 * An IoU above t needs sides within a factor t of each other, and centres less than
 * (1 - t) / (1 + t) of the mean side apart. So a candidate looks at a few cells of a few levels.
 * Kept boxes do not suppress each other, which bounds how many share a cell. The grid only chooses
 * what to test: besra_suppresses decides, so the result is the plain walk's. */
#ifndef BESRA_POST_BOX_INDEX_H
#define BESRA_POST_BOX_INDEX_H

#include "post/nms.h"

#define BESRA_INDEX_IOU_MARGIN 0.999 /* For the rounding of an IoU in FP32. */
#define BESRA_INDEX_LEAST_AREA 1e-30 /* Below it that rounding has no bound. */
#define BESRA_INDEX_CELL_SIZE 1.5    /* In the distance between centres that the level allows. */
#define BESRA_INDEX_LAST_CELL 1e12

typedef struct {
    int32_t *heads; /* For each hash slot, the number of its latest entry, from 1; or 0. */
    /* A kept key's lower half, under the number of the entry before it in its slot. */
    uint64_t *entries;
    int32_t entry_count;
    int32_t lowest_level, highest_level; /* Among the entries. */
    /* Classes are walked one after the other, and have slots of their own, to stay in the cache. */
    int32_t by_class, box_bits;
    int32_t slots_per_class, class_stride;
    double least_iou, cells_per_side;
} besra_box_index;

/* Its heads, of which there are key_capacity, must be zeroed. `groups_classes` says that the walk
 * takes keys in the order of besra_index_pack. */
BESRA_INLINE besra_box_index besra_index_for(const besra_nms_job *job, int image,
                                             bool groups_classes) {
    int64_t first = (int64_t)image * job->key_capacity;
    besra_box_index index = {.heads = job->index_heads + first,
                             .entries = job->spare_keys + first,
                             .lowest_level = INT32_MAX,
                             .highest_level = INT32_MIN};
    index.by_class = groups_classes && !job->agnostic && job->class_count > 1;
    while ((job->box_count - 1) >> index.box_bits) index.box_bits++;
    index.slots_per_class = index.by_class ? job->box_count : job->key_capacity;
    index.class_stride = index.slots_per_class < job->key_capacity ? index.slots_per_class : 0;
    index.least_iou = BESRA_INDEX_IOU_MARGIN * job->overlap.threshold;
    index.cells_per_side = (1 + index.least_iou) / (1 - index.least_iou) / BESRA_INDEX_CELL_SIZE;
    return index;
}

/* A key that sorts by class first, and within it as before. */
BESRA_INLINE uint64_t besra_index_pack(const besra_box_index *index, const besra_nms_job *job,
                                       uint64_t key) {
    if (!index->by_class) return key;
    uint64_t last_box = ((uint64_t)1 << index->box_bits) - 1;
    uint64_t class_id = besra_key_pair(key) % (uint32_t)job->class_count;
    uint64_t class_and_score = class_id << 32 | key >> 32;
    return class_and_score << index->box_bits | (last_box - (uint32_t)besra_key_box(job, key));
}

BESRA_INLINE uint64_t besra_index_unpack(const besra_box_index *index, const besra_nms_job *job,
                                         uint64_t packed) {
    if (!index->by_class) return packed;
    uint64_t last_box = ((uint64_t)1 << index->box_bits) - 1;
    uint64_t class_and_score = packed >> index->box_bits;
    uint64_t pair = (~packed & last_box) * (uint32_t)job->class_count + (class_and_score >> 32);
    return class_and_score << 32 | (uint32_t)~pair;
}

typedef struct {
    besra_box box;
    int32_t group;
    bool can_overlap; /* Otherwise it neither suppresses nor is suppressed. */
    double centre[2], size[2], longer_side;
} besra_index_box;

BESRA_INLINE besra_index_box besra_index_box_of(const besra_nms_job *job, int image, uint64_t key) {
    const besra_overlap_rule *rule = &job->overlap;
    besra_box box = besra_key_shape(job, image, key);
    besra_index_box own = {.box = box, .group = besra_key_group(job, image, key)};
    own.size[0] = (double)box.x2 - box.x1 + rule->area_extra;
    own.size[1] = (double)box.y2 - box.y1 + rule->area_extra;
    own.centre[0] = box.x1 + own.size[0] / 2;
    own.centre[1] = box.y1 + own.size[1] / 2;
    own.longer_side = BESRA_MAX(own.size[0], own.size[1]);
    own.can_overlap = rule->measure != BESRA_OVERLAP_NONE && besra_overlap_is_over(rule, 1) &&
                      own.size[0] > 0 && own.size[1] > 0 && own.longer_side < INFINITY;
    return own;
}

/* The index has square cells, and an IoU does not change when one axis is stretched. This is the
 * power of two along x that makes a sample of the keys' boxes about square. */
BESRA_INLINE double besra_squaring_stretch(const besra_nms_job *job, int image,
                                           const uint64_t *keys, int64_t key_count) {
    enum { SAMPLES = 64, LARGEST_EXPONENT = 12 };
    double exponents = 0;
    int count = 0;
    for (int64_t i = 0; i < key_count; i += besra_ceil_div(key_count, SAMPLES)) {
        besra_index_box own = besra_index_box_of(job, image, keys[i]);
        if (!own.can_overlap) continue;
        exponents += log2(own.size[1] / own.size[0]);
        count++;
    }
    double mean = count ? round(exponents / count) : 0;
    double limit = LARGEST_EXPONENT;
    return ldexp(1.0, (int)fmin(fmax(mean, -limit), limit));
}

BESRA_INLINE besra_index_box besra_stretched_box(const besra_nms_job *job, int image, uint64_t key,
                                                 double stretch) {
    besra_index_box own = besra_index_box_of(job, image, key);
    own.centre[0] *= stretch;
    own.size[0] *= stretch;
    own.longer_side = BESRA_MAX(own.size[0], own.size[1]);
    return own;
}

BESRA_INLINE int64_t besra_index_cell(double coordinate, double cells_per_unit) {
    double cell = BESRA_MIN(coordinate * cells_per_unit, BESRA_INDEX_LAST_CELL);
    return (int64_t)BESRA_MAX(cell, -BESRA_INDEX_LAST_CELL);
}

BESRA_INLINE int32_t besra_index_slot(const besra_box_index *index, int32_t group, int32_t level,
                                      int64_t x, int64_t y) {
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15u; /* Knuth's multiplicative hash. */
    uint64_t hash = ((uint64_t)(uint32_t)group << 32 | (uint32_t)level) * golden_ratio;
    hash = ((hash ^ hash >> 32) + (uint64_t)y) * golden_ratio;
    hash = ((hash ^ hash >> 32) + (uint64_t)x) * golden_ratio;
    return group * index->class_stride +
           (int32_t)((hash >> 32) * (uint32_t)index->slots_per_class >> 32);
}

/* Where a box that can overlap is entered. Its longer side is from 2^(level - 1) to under 2^level.
 */
typedef struct {
    int32_t level, slot;
} besra_index_place;

BESRA_INLINE besra_index_place besra_index_place_of(const besra_box_index *index,
                                                    const besra_index_box *own) {
    besra_index_place place;
    frexp(own->longer_side, &place.level);
    double cells_per_unit = ldexp(index->cells_per_side, -place.level);
    place.slot = besra_index_slot(index, own->group, place.level,
                                  besra_index_cell(own->centre[0], cells_per_unit),
                                  besra_index_cell(own->centre[1], cells_per_unit));
    return place;
}

BESRA_INLINE uint64_t besra_index_entry(uint64_t key, int32_t previous) {
    return (uint64_t)previous << 32 | (uint32_t)key;
}

BESRA_INLINE bool besra_entry_suppresses(const besra_nms_job *job, int image, uint64_t entry,
                                         const besra_index_box *own) {
    return besra_key_group(job, image, entry) == own->group &&
           besra_suppresses(&job->overlap, besra_key_shape(job, image, entry), own->box);
}

BESRA_INLINE bool besra_slot_suppresses(const besra_box_index *index, const besra_nms_job *job,
                                        int image, int32_t slot, const besra_index_box *own) {
    /* On a GPU atomics write the heads, and volatile reads them past the L1 cache. */
    int32_t number = ((const volatile int32_t *)index->heads)[slot];
    while (number) {
        uint64_t entry = index->entries[number - 1];
        if (besra_entry_suppresses(job, image, entry, own)) return true;
        number = (int32_t)(entry >> 32);
    }
    return false;
}

/* The cells of one level in which a box that suppresses may have its centre. */
typedef struct {
    int64_t first[2], last[2];
} besra_index_window;

BESRA_INLINE besra_index_window besra_index_window_of(const besra_box_index *index,
                                                      const besra_index_box *own, double iou,
                                                      double longest) {
    double cells_per_unit = index->cells_per_side / longest;
    double share = 0.5 * (1 - iou) / (1 + iou);
    besra_index_window window;
    for (int axis = 0; axis < 2; axis++) {
        double other = own->size[axis] < longest * iou ? own->size[axis] / iou : longest;
        double reach = (own->size[axis] + other) * share;
        window.first[axis] = besra_index_cell(own->centre[axis] - reach, cells_per_unit);
        window.last[axis] = besra_index_cell(own->centre[axis] + reach, cells_per_unit);
    }
    return window;
}

BESRA_INLINE bool besra_index_suppresses(const besra_box_index *index, const besra_nms_job *job,
                                         int image, const besra_index_box *own) {
    if (!own->can_overlap || !index->entry_count) return false;
    double iou = own->size[0] * own->size[1] < BESRA_INDEX_LEAST_AREA ? 0 : index->least_iou;
    /* All of this group's entries are among so many of the latest. */
    int32_t recent = BESRA_MIN(index->entry_count, index->slots_per_class);
    double longest = ldexp(2.0, index->highest_level);
    for (int32_t level = index->highest_level; level >= index->lowest_level; level--) {
        longest /= 2;
        if (longest <= own->longer_side * iou) break;
        if (longest / 2 * iou >= own->longer_side) continue;
        besra_index_window window = besra_index_window_of(index, own, iou, longest);
        double cell_count = (double)(window.last[0] - window.first[0] + 1) *
                            (double)(window.last[1] - window.first[1] + 1);
        if (cell_count > recent) {
            for (int32_t i = index->entry_count - recent; i < index->entry_count; i++)
                if (besra_entry_suppresses(job, image, index->entries[i], own)) return true;
            return false;
        }
        for (int64_t y = window.first[1]; y <= window.last[1]; y++) {
            for (int64_t x = window.first[0]; x <= window.last[0]; x++) {
                int32_t slot = besra_index_slot(index, own->group, level, x, y);
                if (besra_slot_suppresses(index, job, image, slot, own)) return true;
            }
        }
    }
    return false;
}

/* How the last round of the chunked walk went, in keys. */
typedef struct {
    int32_t kept, removed, left;
    int32_t output_left;
} besra_walk_progress;

/* Whether the index would finish sooner than more such rounds. Costs are for one key, in tests of a
 * pair of boxes: to visit it in a round, and to take it through the index. */
BESRA_INLINE bool besra_index_pays(const besra_nms_job *job, besra_walk_progress progress,
                                   int32_t visit_cost, int32_t index_cost) {
    if (!job->index_heads) return false;
    int32_t rounds_to_empty = progress.left / BESRA_MAX(progress.removed, 1);
    int32_t rounds_to_fill = progress.output_left / BESRA_MAX(progress.kept, 1);
    int64_t mean_visits = BESRA_MIN(rounds_to_empty / 2, rounds_to_fill);
    int32_t tests = progress.kept / (job->agnostic ? 1 : job->class_count);
    return mean_visits * (visit_cost + tests) > index_cost;
}

#endif
