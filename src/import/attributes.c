#include "import/attributes.h"

#include "base/text.h"

void besra_attribute_resize(besra_builder *b, besra_attribute *attribute, int64_t count) {
    attribute->ints = BESRA_BUILD_NEW(b, int64_t, count);
    attribute->reals = BESRA_BUILD_NEW(b, float, count);
    attribute->count = count;
}

void besra_attribute_set_int(besra_attribute *attribute, int64_t index, int64_t value) {
    attribute->ints[index] = value;
    attribute->reals[index] = (float)value;
}

void besra_attribute_set_real(besra_attribute *attribute, int64_t index, float value) {
    attribute->ints[index] = besra_real_to_integer(value);
    attribute->reals[index] = value;
    attribute->is_real = true;
}

const besra_attribute *besra_attr(besra_attributes *a, const char *name) {
    for (int i = 0; name && i < a->count; i++) {
        if (strcmp(a->list[i].name, name) != 0) continue;
        a->read |= (uint64_t)1 << i;
        return &a->list[i];
    }
    return NULL;
}

static const besra_attribute *one_number(besra_attributes *a, const char *name) {
    const besra_attribute *attribute = besra_attr(a, name);
    if (!attribute) return NULL;
    BESRA_EXPECT(a->b, attribute->count == 1, "`%s` has %lld numbers; expected one", name,
                 (long long)attribute->count);
    BESRA_EXPECT(a->b, !isnan(attribute->reals[0]), "`%s` is NaN; expected a number", name);
    return attribute;
}

int64_t besra_attr_int(besra_attributes *a, const char *name, int64_t fallback) {
    const besra_attribute *attribute = one_number(a, name);
    if (!attribute) return fallback;
    BESRA_EXPECT(a->b, (float)attribute->ints[0] == attribute->reals[0],
                 "`%s` is %g; expected an integer", name, attribute->reals[0]);
    return attribute->ints[0];
}

int32_t besra_attr_int32(besra_attributes *a, const char *name, int32_t fallback) {
    int64_t value = besra_attr_int(a, name, fallback);
    BESRA_EXPECT(a->b, value >= -INT32_MAX && value <= INT32_MAX,
                 "`%s` is %lld; expected an integer of 32 bits", name, (long long)value);
    return (int32_t)value;
}

float besra_attr_real(besra_attributes *a, const char *name, float fallback) {
    const besra_attribute *attribute = one_number(a, name);
    return attribute ? attribute->reals[0] : fallback;
}

int besra_attr_choice(besra_attributes *a, const char *name, const char *choices) {
    const besra_attribute *attribute = besra_attr(a, name);
    int index = attribute ? besra_text_choice(attribute->text, choices) : 0;
    BESRA_SUPPORT(a->b, index >= 0, "`%s` is `%.60s`; expected %s", name, attribute->text, choices);
    return index;
}

void besra_attrs_finish(const besra_attributes *a, const char *harmless) {
    for (int i = 0; i < a->count; i++) {
        const char *name = a->list[i].name;
        bool is_read = a->read >> i & 1;
        BESRA_SUPPORT(a->b, is_read || (harmless && besra_text_choice(name, harmless) >= 0),
                      "has the attribute `%.60s`, which Besra does not compute", name);
    }
}
