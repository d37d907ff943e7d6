/* Made-up weights for timing a model. Activations stay near 1 at any depth, since zeros and
 * infinities run at other speeds than real data, and the heads give NMS a realistic load. */
#include "import/darknet/weights.h"

static void fill_uniform(float *values, int64_t count, uint32_t first, float centre, float radius) {
    for (int64_t i = 0; i < count; i++) {
        uint32_t hash = (first + (uint32_t)i) * 0x9e3779b1u;
        hash = (hash ^ hash >> 15) * 0x85ebca6bu;
        hash = (hash ^ hash >> 13) * 0xc2b2ae35u;
        values[i] = centre + radius * ((float)(int32_t)(hash >> 8) * 0x1p-23f - 1);
    }
}

/* Only the first anchor of one level sees anything: one class, in every cell. */
static void bias_head(float *bias, const besra_level_form *form, bool sees_objects) {
    for (int anchor = 0; anchor < form->anchor_count; anchor++) {
        float *objectness =
            bias + (int64_t)anchor * besra_level_fields(form) + besra_level_box_fields(form);
        for (int field = 0; field <= form->class_count; field++) objectness[field] = -8;
        if (sees_objects && anchor == 0) objectness[0] = objectness[1] = 3;
    }
}

/* The level with the widest first anchor, which has the coarsest grid. */
static int coarsest_level(const besra_head *head) {
    int coarsest = 0;
    for (int i = 1; i < head->level_count; i++)
        if (head->levels[i].form.anchors[0][0] > head->levels[coarsest].form.anchors[0][0])
            coarsest = i;
    return coarsest;
}

static int level_fed_by(const besra_darknet *darknet, const besra_head *head, int layer) {
    for (int i = 0; i < head->level_count; i++)
        if (darknet->head_inputs[i] == layer) return i;
    return -1;
}

/* Under 1, so that the biases set the size. A branch that is added to its own input gets less. */
static float kernel_gain(const besra_darknet *darknet, int layer) {
    const besra_cfg *cfg = &darknet->cfg;
    bool is_branch =
        layer + 2 < cfg->section_count && strcmp(cfg->sections[layer + 2].name, "shortcut") == 0;
    return is_branch ? 0.3f : 0.9f;
}

besra_status besra_darknet_invent_weights(besra_darknet *darknet, besra_model *model,
                                          besra_error *error) {
    float *values = BESRA_NEW(&model->region, float, model->parameter_count);
    if (!values) return BESRA_OUT_OF_MEMORY(error);
    darknet->floats = values;
    const besra_head *head = &darknet->head;
    for (const besra_weight_part *part = darknet->parts; part; part = part->next) {
        uint32_t seed = (uint32_t)(values - darknet->floats);
        int level = level_fed_by(darknet, head, part->layer);
        if (part->role == BESRA_PART_KERNEL) {
            float gain = level < 0 ? kernel_gain(darknet, part->layer) : 0.5f;
            fill_uniform(values, part->count, seed, 0,
                         gain * sqrtf(3.0f * (float)part->rows / (float)part->count));
        } else if (part->role == BESRA_PART_BIAS || part->role == BESRA_PART_MEAN) {
            fill_uniform(values, part->count, seed, 0, 0.5f);
        } else {
            fill_uniform(values, part->count, seed, 1, 0.2f);
        }
        if (part->role == BESRA_PART_BIAS && level >= 0)
            bias_head(values, &head->levels[level].form, level == coarsest_level(head));
        values += part->count;
    }
    return BESRA_OK;
}
