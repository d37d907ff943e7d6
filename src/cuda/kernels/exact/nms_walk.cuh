/* NMS of one image by one block. The greedy walk takes the best keys a chunk at a time, sorts and
 * settles those in shared memory, then drops from the rest whatever the survivors suppress. */
#pragma once

#include "cuda/kernels/exact/key_search.cuh"
#include "cuda/kernels/exact/quick_overlap.cuh"
#include "post/box_index.h"

constexpr int CHUNK = 512, WORDS = CHUNK / 32, BUCKETS = 64;
constexpr int VISIT_COST = 8, INDEX_COST = 200; /* For besra_index_pays. */

/* Sets of the chunk's places are bits in words. Row i of `suppressors` is the earlier places that
 * would suppress i; it has no bits past word i / 32, so the rows are stored as a triangle. */
struct Chunk {
    uint64_t unsorted[CHUNK], keys[CHUNK];
    besra_box boxes[CHUNK];
    BoxCore cores[CHUNK];
    int groups[CHUNK];
    unsigned suppressors[32 * WORDS * (WORDS + 1) / 2];
    unsigned buckets[WORDS][BUCKETS]; /* The places whose group hashes to each bucket. */
    unsigned kept[WORDS], undecided[WORDS];
    int count;

    static BESRA_DEVICE int cell(int place, int word) {
        int band = place / 32;
        return (band * (band + 1) / 2 + word) * 32 + place % 32;
    }
    BESRA_DEVICE unsigned bucket(int group, int word) const {
        return buckets[word][(unsigned)group % BUCKETS];
    }
};

BESRA_DEVICE Chunk &block_chunk() {
    __shared__ Chunk chunk;
    return chunk;
}

BESRA_DEVICE unsigned places_before(int place, int word) {
    return word < place / 32 ? ~0u : word == place / 32 ? (1u << place % 32) - 1 : 0;
}

/* Bitonic, into falling order. */
BESRA_DEVICE uint64_t sorted_in_warp(uint64_t key) {
#pragma unroll 1
    for (int run = 2; run <= 32; run *= 2) {
        for (int step = run / 2; step; step /= 2) {
            uint64_t other = __shfl_xor_sync(WHOLE_WARP, key, step);
            bool takes_larger = !(lane_id() & step) == !(lane_id() & run);
            if (other > key == takes_larger) key = other;
        }
    }
    return key;
}

/* Among 32 keys in falling order. */
BESRA_DEVICE int count_larger(const uint64_t *run, uint64_t key) {
    int count = 0;
#pragma unroll
    for (int step = 16; step; step /= 2) count += run[count + step - 1] > key ? step : 0;
    return count + (run[count] > key);
}

struct Walk {
    const besra_nms_job &job;
    int image;
    KeyList list;
    int *class_tallies;
    besra_kept *kept;
    int kept_count = 0;
    unsigned truncated; /* All of these are the same in every thread. */

    BESRA_DEVICE Walk(const besra_nms_job &nms, int index) : job(nms), image(index) {
        list = {job.keys + (int64_t)image * job.key_capacity, (int)job.tallies[image].key_count};
        class_tallies =
            job.class_tallies ? job.class_tallies + (int64_t)image * job.class_count : nullptr;
        kept = job.kept + (int64_t)image * job.max_kept;
        truncated = job.tallies[image].truncated; /* Only list_oriented sets it. */
    }

    /* Replaces each key by change(key), and describes what is left. */
    template <class Change> BESRA_DEVICE KeyRange update(Change change) {
        KeyRange range;
        list.each([&](uint64_t key, int place) {
            uint64_t changed = change(key);
            if (changed != key) list.keys[place] = changed;
            if (changed) range.add(changed);
        });
        range.add_block();
        return range;
    }

    BESRA_DEVICE KeyRange limit_candidates() {
        bool cuts_classes = list.length > job.top_k_per_class;
        if (!cuts_classes && list.length <= min(job.top_k, CHUNK)) return {0, ~0ull, list.length};
        KeyRange range = update([&](uint64_t key) {
            return cuts_classes && key < job.class_cutoffs[(int64_t)image * job.class_count +
                                                           besra_key_class(&job, image, key)]
                       ? 0
                       : key;
        });
        if (range.count > job.top_k) {
            uint64_t cutoff =
                find_cutoff(list, range, job.top_k, job.top_k, [](uint64_t) { return true; });
            range = update([&](uint64_t key) { return key >= cutoff ? key : 0; });
        }
        if (range.count < list.length) truncated |= BESRA_TRUNCATED_CANDIDATES;
        return range;
    }

    /* Fills the chunk, in falling order, with the last `carried` of the kept keys, and the keys
     * from the cutoff to the ceiling. */
    BESRA_DEVICE void take_chunk(Chunk &chunk, int carried, uint64_t cutoff, uint64_t ceiling) {
        int thread = threadIdx.x;
        if (thread == 0) chunk.count = carried;
        if (thread < CHUNK)
            chunk.unsorted[thread] = thread < carried ? kept[kept_count - 1 - thread].key : 0;
        (&chunk.buckets[0][0])[thread] = 0;
        __syncthreads();
        list.each([&](uint64_t key, int) {
            if (key >= cutoff && key <= ceiling) chunk.unsorted[atomicAdd(&chunk.count, 1)] = key;
        });
        __syncthreads();

        int count = chunk.count, mine = threadIdx.x / 2;
        if (thread / 32 * 32 < count)
            chunk.unsorted[thread] = sorted_in_warp(chunk.unsorted[thread]);
        __syncthreads();

        /* A key's place is the number of larger keys. Two threads look them up in the sorted runs.
         */
        if (threadIdx.x / 32 * 16 < count) {
            uint64_t key = chunk.unsorted[min(mine, count - 1)];
            besra_box box = besra_key_shape(&job, image, key);
            int group = besra_key_group(&job, image, key), place = 0;
#pragma unroll 2
            for (int first = threadIdx.x % 2 * 32; first < count; first += 64)
                place += count_larger(chunk.unsorted + first, key);
            place += __shfl_xor_sync(WHOLE_WARP, place, 1);
            if (mine < count && threadIdx.x % 2 == 0) {
                chunk.keys[place] = key, chunk.boxes[place] = box, chunk.groups[place] = group;
                chunk.cores[place] = BoxCore::of(job.overlap, box);
                atomicOr(&chunk.buckets[place / 32][(unsigned)group % BUCKETS], 1u << place % 32);
            }
        }
        __syncthreads();
    }

    /* Which of `among`, a word of places, suppress a box. */
    template <bool FIRST_ONLY>
    BESRA_DEVICE unsigned suppressors(const Chunk &chunk, int word, unsigned among, int group,
                                      besra_box box, BoxCore core) const {
        among &= chunk.bucket(group, word);
        if (__popc(among) > 8) {
            unsigned near = 0;
#pragma unroll
            for (int i = 0; i < 32; i++)
                if (core.meets(chunk.cores[word * 32 + i])) near |= 1u << i;
            among &= near;
        }
        unsigned found = 0;
        for (; among && !(FIRST_ONLY && found); among &= among - 1) {
            int other = word * 32 + __ffs(among) - 1;
            if (chunk.groups[other] == group && core.meets(chunk.cores[other]) &&
                suppresses(job.overlap, chunk.boxes[other], box))
                found |= among & -among;
        }
        return found;
    }

    /* Sets chunk.kept, and says whether this thread's place is in it. A place is settled once all
     * of its suppressors are, or one of them is kept; so the rounds are as few as the longest
     * chain of overlaps. */
    BESRA_DEVICE bool settle(Chunk &chunk, int carried) const {
        int count = chunk.count, bands = (count + 31) / 32, place = threadIdx.x, warp = place / 32;
        bool compares = job.overlap.measure != BESRA_OVERLAP_NONE;
        for (int item = warp, band = 0; item < bands * (bands + 1) / 2; item += 32) {
            while ((band + 1) * (band + 2) / 2 <= item) band++;
            int word = item - band * (band + 1) / 2, row = band * 32 + lane_id();
            if (row < count)
                chunk.suppressors[item * 32 + lane_id()] =
                    compares && row >= carried
                        ? suppressors<false>(chunk, word, places_before(row, word),
                                             chunk.groups[row], chunk.boxes[row], chunk.cores[row])
                        : 0;
        }
        bool is_open = place < count, is_kept = false;
        unsigned open_bits = __ballot_sync(WHOLE_WARP, is_open), kept_bits = 0;
        for (;;) {
            if (warp < WORDS && lane_id() == 0)
                chunk.undecided[warp] = open_bits, chunk.kept[warp] = kept_bits;
            if (!__syncthreads_or(is_open)) return is_kept;
            if (open_bits) {
                unsigned beaten = 0, waiting = 0,
                         own = is_open ? chunk.suppressors[Chunk::cell(place, warp)] : 0;
#pragma unroll 4
                for (int word = 0; word < warp; word++) {
                    unsigned row = chunk.suppressors[Chunk::cell(place, word)];
                    beaten |= row & chunk.kept[word], waiting |= row & chunk.undecided[word];
                }
                /* A chain inside one warp needs no barrier. */
                for (unsigned before = 0; open_bits != before;) {
                    bool is_beaten = beaten | (own & kept_bits),
                         waits = waiting | (own & open_bits);
                    is_kept |= is_open && !is_beaten && !waits, is_open &= !is_beaten && waits;
                    before = open_bits;
                    open_bits = __ballot_sync(WHOLE_WARP, is_open),
                    kept_bits = __ballot_sync(WHOLE_WARP, is_kept);
                }
            }
            __syncthreads();
        }
    }

    /* The boxes of its class that were kept before this thread's. */
    BESRA_DEVICE int rank_in_class(const Chunk &chunk, int class_id) const {
        int rank = __ldcg(&class_tallies[class_id]), place = threadIdx.x;
        for (int word = 0; word <= place / 32; word++) {
            unsigned among = chunk.kept[word] & places_before(place, word) &
                             chunk.bucket(chunk.groups[place], word);
            for (; among; among &= among - 1) {
                int other = word * 32 + __ffs(among) - 1;
                rank += (job.agnostic ? besra_key_class(&job, image, chunk.keys[other])
                                      : chunk.groups[other]) == class_id;
            }
        }
        return rank;
    }

    /* Appends the chunk's survivors. False if the output could not take them all. */
    BESRA_DEVICE bool keep_survivors(const Chunk &chunk, int carried, bool is_kept) {
        is_kept &= (int)threadIdx.x >= carried;
        besra_kept entry = {is_kept ? chunk.keys[threadIdx.x] : 0, 0};
        int class_id = 0, place = kept_count - carried, added = -carried;
        if (class_tallies) {
            if (is_kept)
                class_id = besra_key_class(&job, image, entry.key),
                entry.rank_in_class = rank_in_class(chunk, class_id);
            bool is_over = is_kept && entry.rank_in_class >= job.max_per_class;
            if (__syncthreads_or(is_over)) truncated |= BESRA_TRUNCATED_OUTPUT;
            is_kept &= !is_over;
            place += block_sum_before<int>(is_kept);
            added = __syncthreads_count(is_kept);
        } else {
#pragma unroll
            for (int word = 0; word < WORDS; word++)
                place += __popc(chunk.kept[word] & places_before(threadIdx.x, word)),
                    added += __popc(chunk.kept[word]);
        }
        if (is_kept && place < job.max_kept) {
            kept[place] = entry;
            if (class_tallies) atomicAdd(&class_tallies[class_id], 1);
        }
        bool fits = added <= job.max_kept - kept_count;
        kept_count = fits ? kept_count + added : job.max_kept;
        if (!fits) truncated |= BESRA_TRUNCATED_OUTPUT;
        __syncthreads();
        return fits;
    }

    BESRA_DEVICE bool class_is_full(uint64_t key) const {
        return class_tallies &&
               __ldcg(&class_tallies[besra_key_class(&job, image, key)]) >= job.max_per_class;
    }

    BESRA_DEVICE KeyRange drop_suppressed(const Chunk &chunk, uint64_t cutoff) {
        bool turned_away = false;
        KeyRange range = update([&](uint64_t key) -> uint64_t {
            if (key >= cutoff) return 0;
            if (job.overlap.measure != BESRA_OVERLAP_NONE) {
                int group = besra_key_group(&job, image, key);
                besra_box box = besra_key_shape(&job, image, key);
                BoxCore core = BoxCore::of(job.overlap, box);
#pragma unroll 1
                for (int word = 0; word * 32 < chunk.count; word++)
                    if (suppressors<true>(chunk, word, chunk.kept[word], group, box, core))
                        return 0;
            }
            if (!class_is_full(key)) return key;
            turned_away = true;
            return 0;
        });
        if (__syncthreads_or(turned_away)) truncated |= BESRA_TRUNCATED_OUTPUT;
        return range;
    }

    /* Returns how many keys are left for the index, which is none unless it would be quicker. */
    template <bool HAS_INDEX> BESRA_DEVICE int walk_greedily(KeyRange range) {
        Chunk &chunk = block_chunk();
        static_assert(WORDS * BUCKETS == BESRA_NMS_BLOCK && 2 * CHUNK == BESRA_NMS_BLOCK);
        for (int carried = 0, round = 1; range.count > 0; round++) {
            int capacity = CHUNK - carried, kept_before = kept_count - carried;
            bool is_last = range.count <= capacity;
            uint64_t cutoff = is_last ? 1
                                      : find_cutoff(list, range, capacity * 3 / 4, capacity,
                                                    [](uint64_t) { return true; });
            take_chunk(chunk, carried, cutoff, range.high);
            int taken = chunk.count - carried;
            if (!keep_survivors(chunk, carried, settle(chunk, carried)) || is_last) return 0;
            /* With the output nearly full, few more keys are needed. It is then cheaper to carry
             * the survivors into the next chunk than to test all the rest against them. */
            carried = kept_count - kept_before;
            if (!class_tallies && round % 4 != 0 && carried <= CHUNK * 3 / 4 &&
                job.max_kept - kept_count <= 2 * carried) {
                range.high = cutoff - 1, range.count -= taken;
            } else {
                int count_before = range.count;
                range = drop_suppressed(chunk, cutoff);
                besra_walk_progress progress = {.kept = carried,
                                                .removed = count_before - range.count,
                                                .left = range.count,
                                                .output_left = job.max_kept - kept_count};
                if (HAS_INDEX && besra_index_pays(&job, progress, VISIT_COST, INDEX_COST))
                    return range.count;
                carried = 0;
            }
        }
        return 0;
    }

    BESRA_DEVICE void walk_softly() {
        uint64_t taken = 0;
        for (;;) {
            taken = update([&](uint64_t key) {
                        return taken ? besra_soft_decay(&job, image, taken, key)
                                     : besra_soft_start(&job, key);
                    }).high;
            if (!taken) return;
            bool is_full = class_is_full(taken);
            if (is_full || kept_count == job.max_kept) truncated |= BESRA_TRUNCATED_OUTPUT;
            if (is_full) continue;
            if (kept_count == job.max_kept) return;
            __syncthreads();
            if (threadIdx.x == 0)
                kept[kept_count] = {
                    taken, class_tallies
                               ? atomicAdd(&class_tallies[besra_key_class(&job, image, taken)], 1)
                               : 0};
            kept_count++;
        }
    }
};
