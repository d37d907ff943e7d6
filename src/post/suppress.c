/* The greedy walk sorts only a chunk of the best keys, then drops from the rest whatever that
 * chunk's survivors suppress, so its time is linear in the number of candidates for a given number
 * kept. When that would take many rounds, post/box_index.h takes over. */
#include "post/suppress.h"

#include "post/box_index.h"

enum { CHUNK = 512, BUCKETS = 128, SMALL_SORT = 16 };
enum { VISIT_COST = 8, INDEX_COST = 200 }; /* For besra_index_pays. */

static void insertion_sort(uint64_t *keys, int64_t count) {
    for (int64_t i = 1; i < count; i++) {
        uint64_t key = keys[i];
        int64_t at = i;
        for (; at > 0 && keys[at - 1] < key; at--) keys[at] = keys[at - 1];
        keys[at] = key;
    }
}

/* Moves the keys above a pivot to the front, then the pivot. Returns the pivot's place. */
static int64_t partition(uint64_t *keys, int64_t count) {
    /* Chosen by a hash, so that no usual order of input is the worst case. */
    int64_t chosen =
        (int64_t)(((keys[0] ^ keys[count / 2] >> 7) * 0x9e3779b97f4a7c15u >> 32) % (uint64_t)count);
    uint64_t pivot = keys[chosen];
    keys[chosen] = keys[count - 1];
    int64_t above = 0;
    for (int64_t i = 0; i < count - 1; i++) {
        uint64_t key = keys[i];
        keys[i] = keys[above];
        keys[above] = key;
        above += key > pivot;
    }
    keys[count - 1] = keys[above];
    keys[above] = pivot;
    return above;
}

/* Puts the `wanted` largest keys first, in falling order: a partial quicksort. */
static void sort_best(uint64_t *keys, int64_t count, int64_t wanted) {
    while (count > SMALL_SORT && wanted > 0) {
        int64_t pivot = partition(keys, count);
        if (pivot + 1 >= wanted) {
            count = pivot;
            continue;
        }
        sort_best(keys, pivot, pivot);
        keys += pivot + 1;
        count -= pivot + 1;
        wanted -= pivot + 1;
    }
    if (wanted > 0) insertion_sort(keys, count);
}

typedef struct {
    const besra_nms_job *job;
    int image;
    besra_nms_tally *tally;
    int32_t *class_tallies;
    uint64_t *keys;
    int64_t count;
} image_walk;

static void clear_class_tallies(const image_walk *walk) {
    if (walk->class_tallies)
        memset(walk->class_tallies, 0, (size_t)walk->job->class_count * sizeof(int32_t));
}

static void keep_top_of_each_class(image_walk *walk) {
    const besra_nms_job *job = walk->job;
    bool any_over = false;
    clear_class_tallies(walk);
    for (int64_t i = 0; i < walk->count; i++)
        any_over |= ++walk->class_tallies[besra_key_class(job, walk->image, walk->keys[i])] >
                    job->top_k_per_class;
    if (!any_over) return;
    sort_best(walk->keys, walk->count, walk->count);
    clear_class_tallies(walk);
    int64_t left = 0;
    for (int64_t i = 0; i < walk->count; i++)
        if (walk->class_tallies[besra_key_class(job, walk->image, walk->keys[i])]++ <
            job->top_k_per_class)
            walk->keys[left++] = walk->keys[i];
    walk->count = left;
    walk->tally->truncated |= BESRA_TRUNCATED_CANDIDATES;
}

/* Whether a survivor is turned away because its class is full. */
static bool class_is_full(const image_walk *walk, uint64_t key) {
    if (!walk->class_tallies || walk->class_tallies[besra_key_class(walk->job, walk->image, key)] <
                                    walk->job->max_per_class)
        return false;
    walk->tally->truncated |= BESRA_TRUNCATED_OUTPUT;
    return true;
}

/* False if the output is full. */
static bool keep(const image_walk *walk, uint64_t key) {
    const besra_nms_job *job = walk->job;
    if (walk->tally->kept_count == job->max_kept) {
        walk->tally->truncated |= BESRA_TRUNCATED_OUTPUT;
        return false;
    }
    besra_kept kept = {.key = key};
    if (walk->class_tallies)
        kept.rank_in_class = walk->class_tallies[besra_key_class(job, walk->image, key)]++;
    job->kept[(int64_t)walk->image * job->max_kept + walk->tally->kept_count++] = kept;
    return true;
}

/* The boxes kept from one chunk, chained by a hash of their group. */
typedef struct {
    besra_box boxes[CHUNK];
    int32_t groups[CHUNK];
    int16_t next[CHUNK], heads[BUCKETS];
    int count;
} survivors;

static bool is_suppressed(const image_walk *walk, const survivors *kept, uint64_t key) {
    int32_t group = besra_key_group(walk->job, walk->image, key);
    int at = kept->heads[(uint32_t)group % BUCKETS];
    if (at < 0) return false;
    besra_box box = besra_key_shape(walk->job, walk->image, key);
    for (; at >= 0; at = kept->next[at])
        if (kept->groups[at] == group &&
            besra_suppresses(&walk->job->overlap, kept->boxes[at], box))
            return true;
    return false;
}

static void add_survivor(const image_walk *walk, survivors *kept, uint64_t key) {
    int at = kept->count++;
    kept->boxes[at] = besra_key_shape(walk->job, walk->image, key);
    kept->groups[at] = besra_key_group(walk->job, walk->image, key);
    int16_t *head = &kept->heads[(uint32_t)kept->groups[at] % BUCKETS];
    kept->next[at] = *head;
    *head = (int16_t)at;
}

static void add_to_index(besra_box_index *index, const besra_index_box *own, uint64_t key) {
    besra_index_place place = besra_index_place_of(index, own);
    index->entries[index->entry_count++] = besra_index_entry(key, index->heads[place.slot]);
    index->heads[place.slot] = index->entry_count;
    index->lowest_level = BESRA_MIN(index->lowest_level, place.level);
    index->highest_level = BESRA_MAX(index->highest_level, place.level);
}

/* For keys that nothing kept so far suppresses. The limits on the output only cut the list of
 * survivors short, so they are applied afterwards. */
static void walk_with_index(image_walk *walk) {
    const besra_nms_job *job = walk->job;
    uint64_t *keys = walk->keys;
    double stretch = besra_squaring_stretch(job, walk->image, keys, walk->count);
    besra_box_index index = besra_index_for(job, walk->image, true);
    memset(index.heads, 0, (size_t)job->key_capacity * sizeof *index.heads);
    for (int64_t i = 0; i < walk->count; i++) keys[i] = besra_index_pack(&index, job, keys[i]);
    sort_best(keys, walk->count, walk->count);
    int64_t survivor_count = 0;
    for (int64_t i = 0; i < walk->count; i++) {
        uint64_t key = besra_index_unpack(&index, job, keys[i]);
        besra_index_box own = besra_stretched_box(job, walk->image, key, stretch);
        if (besra_index_suppresses(&index, job, walk->image, &own)) continue;
        if (own.can_overlap) add_to_index(&index, &own, key);
        keys[survivor_count++] = key;
    }
    if (index.by_class) sort_best(keys, survivor_count, survivor_count);
    for (int64_t i = 0; i < survivor_count; i++)
        if (!class_is_full(walk, keys[i]) && !keep(walk, keys[i])) return;
}

static void walk_greedily(image_walk *walk) {
    bool suppresses = walk->job->overlap.measure != BESRA_OVERLAP_NONE;
    int64_t chunk_size = suppresses ? CHUNK : (int64_t)walk->job->max_kept + 1;
    survivors kept;
    while (walk->count > 0) {
        int64_t chunk = BESRA_MIN(walk->count, chunk_size);
        int64_t left = 0;
        sort_best(walk->keys, walk->count, chunk);
        memset(kept.heads, -1, sizeof kept.heads);
        kept.count = 0;
        for (int64_t i = 0; i < walk->count; i++) {
            uint64_t key = walk->keys[i];
            if (is_suppressed(walk, &kept, key) || class_is_full(walk, key)) continue;
            if (i >= chunk)
                walk->keys[left++] = key;
            else if (!keep(walk, key))
                return;
            else if (suppresses)
                add_survivor(walk, &kept, key);
        }
        besra_walk_progress progress = {.kept = kept.count,
                                        .removed = (int32_t)(walk->count - left),
                                        .left = (int32_t)left,
                                        .output_left =
                                            walk->job->max_kept - walk->tally->kept_count};
        walk->count = left;
        if (besra_index_pays(walk->job, progress, VISIT_COST, INDEX_COST)) {
            walk_with_index(walk);
            return;
        }
    }
}

/* Fast NMS (Bolya et al., YOLACT, 2019): a candidate that was dropped still suppresses. */
static void walk_oriented(image_walk *walk) {
    const besra_nms_job *job = walk->job;
    besra_oriented_candidate *candidates = job->oriented + (int64_t)walk->image * job->top_k;
    float reach = besra_gaussian_reach(job->overlap.threshold);
    sort_best(walk->keys, walk->count, walk->count);
    for (int64_t i = 0; i < walk->count; i++) {
        uint64_t key = walk->keys[i];
        besra_oriented_candidate own = candidates[i] = besra_key_oriented(job, walk->image, key);
        bool is_dropped = false;
        for (int64_t better = 0; better < i && !is_dropped; better++)
            is_dropped = candidates[better].group == own.group &&
                         besra_gaussian_suppresses(&job->overlap, reach,
                                                   candidates[better].gaussian, own.gaussian);
        if (!is_dropped && !class_is_full(walk, key) && !keep(walk, key)) return;
    }
}

static void walk_softly(image_walk *walk) {
    uint64_t best = 0;
    for (int64_t i = 0; i < walk->count; i++) {
        walk->keys[i] = besra_soft_start(walk->job, walk->keys[i]);
        best = BESRA_MAX(best, walk->keys[i]);
    }
    while (best && (class_is_full(walk, best) || keep(walk, best))) {
        uint64_t taken = best;
        int64_t left = 0;
        best = 0;
        for (int64_t i = 0; i < walk->count; i++) {
            uint64_t key = besra_soft_decay(walk->job, walk->image, taken, walk->keys[i]);
            if (key) walk->keys[left++] = key;
            best = BESRA_MAX(best, key);
        }
        walk->count = left;
    }
}

void besra_host_suppress(const besra_nms_job *job, int image) {
    image_walk walk = {.job = job,
                       .image = image,
                       .tally = &job->tallies[image],
                       .keys = job->keys + (int64_t)image * job->key_capacity,
                       .count = job->tallies[image].key_count};
    if (job->class_tallies)
        walk.class_tallies = job->class_tallies + (int64_t)image * job->class_count;
    walk.tally->kept_count = 0;
    walk.tally->truncated = 0;
    if (walk.class_tallies && walk.count > job->top_k_per_class) keep_top_of_each_class(&walk);
    if (walk.count > job->top_k) {
        sort_best(walk.keys, walk.count, job->top_k);
        walk.count = job->top_k;
        walk.tally->truncated |= BESRA_TRUNCATED_CANDIDATES;
    }
    clear_class_tallies(&walk);
    if (job->soft)
        walk_softly(&walk);
    else if (job->overlap.measure == BESRA_OVERLAP_PROBIOU)
        walk_oriented(&walk);
    else
        walk_greedily(&walk);
}
