#include "post/arrays.h"

enum { MAX_BATCH = 65535 }; /* A CUDA grid's height. */

besra_status besra_check_arrays(besra_memory_checker checker, const besra_array_rule *rules,
                                size_t count, besra_error *error) {
    for (const besra_array_rule *rule = rules; rule < rules + count; rule++) {
        size_t needed = (size_t)rule->elements * (size_t)rule->element_size;
        if (needed == 0 || (rule->is_optional && !rule->data && !rule->size)) continue;
        BESRA_REQUIRE(error, rule->data, "%s.data is NULL; expected %zu bytes", rule->name, needed);
        BESRA_REQUIRE(error, rule->size >= needed,
                      "%s.size is %zu; expected at least %zu bytes, for %lld elements of %d",
                      rule->name, rule->size, needed, (long long)rule->elements,
                      rule->element_size);
        BESRA_REQUIRE(error, (uintptr_t)rule->data % (size_t)rule->element_size == 0,
                      "%s.data is not aligned to %d bytes", rule->name, rule->element_size);
        if (!checker.check) continue;
        besra_status status = checker.check(checker.device, rule->data, needed, error);
        if (status == BESRA_OK) continue;
        besra_error_prefix(error, "%s", rule->name);
        return status;
    }
    return BESRA_OK;
}

besra_status besra_check_batch(besra_type type, uint32_t batch, besra_error *error) {
    BESRA_REQUIRE(error, type == BESRA_F32 || type == BESRA_F16,
                  "type is %d; expected BESRA_F32 or BESRA_F16", type);
    BESRA_REQUIRE(error, batch >= 1 && batch <= MAX_BATCH, "batch is %u; expected 1 to %d", batch,
                  MAX_BATCH);
    return BESRA_OK;
}

besra_status besra_count_elements(const char *what, uint64_t a, uint64_t b, uint64_t c,
                                  int64_t *out, besra_error *error) {
    uint64_t product;
    bool overflows =
        __builtin_mul_overflow(a, b, &product) || __builtin_mul_overflow(product, c, &product);
    /* A little under 2^31, so that a kernel can step past the end without overflowing. */
    const uint64_t limit = 2000000000;
    BESRA_REQUIRE(error, !overflows && product <= limit && a <= limit && b <= limit && c <= limit,
                  "%s is over the limit of %llu for one image", what, (unsigned long long)limit);
    *out = (int64_t)product;
    return BESRA_OK;
}
