/* 8-bit weights, and the nodes that quantisation-aware training leaves in a graph. */
#include <float.h>

#include "import/tensorflow/node.h"
#include "post/math.h"

static void dequantise(tf_translator *t) {
    const besra_value *x = tf_constant_input(t, 0);
    BESRA_SUPPORT(t->b,
                  besra_type_size(x->type) == 1 && besra_attr_int32(&t->attrs, "axis", -1) == -1,
                  "expected 8-bit numbers with one range for them all");
    bool rounds_least = besra_attr_choice(&t->attrs, "mode", "MIN_COMBINED|MIN_FIRST");
    besra_attr(&t->attrs, "narrow_range"); /* It concerns only the mode SCALED. */
    /* In double, since tensors of zeros come with a range of FLT_MIN. */
    double least = besra_constant_number(t->b, tf_input(t, 1)),
           step = (besra_constant_number(t->b, tf_input(t, 2)) - least) / 255;
    if (rounds_least && step != 0) least = round(least / step) * step;
    float levels[256], *reals;
    for (int i = 0; i < 256; i++) {
        double level = least + (x->type == BESRA_I8 ? i ^ 128 : i) * step;
        levels[i] = fabs(level) < 2 * FLT_MIN ? 0 : (float)level;
    }
    tf_give(t, besra_build_blank(t->b, BESRA_F32, x->shape, &reals));
    for (int64_t i = 0, count = besra_shape_count(&x->shape); i < count; i++)
        reals[i] = levels[((const uint8_t *)x->constant)[i]];
}

typedef struct {
    float least, most, step;
} level_range;

/* The range moves a little, so that zero is one of its levels. */
static level_range nudge(tf_translator *t, float least, float most) {
    int32_t bits = besra_attr_int32(&t->attrs, "num_bits", 8);
    BESRA_EXPECT(t->b, bits >= 2 && bits <= 16 && least <= most && isfinite(most - least),
                 "has %d bits for %g to %g; expected 2 to 16, and a range", bits, least, most);
    float first = besra_attr_int32(&t->attrs, "narrow_range", 0) ? 1 : 0,
          last = (float)((1 << bits) - 1), step = (most - least) / (last - first);
    if (step == 0) return (level_range){0, 0, 1};
    float zero = roundf(besra_clamp(first - least / step, first, last));
    return (level_range){(first - zero) * step, (last - zero) * step, step};
}

static level_range range_of(tf_translator *t, int64_t channel) {
    if (t->node->input_count == 1)
        return nudge(t, besra_attr_real(&t->attrs, "min", -6),
                     besra_attr_real(&t->attrs, "max", 6));
    const besra_value *least = tf_constant_input(t, 1), *most = tf_constant_input(t, 2);
    BESRA_EXPECT(t->b,
                 channel < besra_shape_count(&least->shape) &&
                     channel < besra_shape_count(&most->shape),
                 "has fewer ranges than channels");
    return nudge(t, besra_get_real(least->constant, least->type, channel),
                 besra_get_real(most->constant, most->type, channel));
}

/* Weights are rounded as TensorFlow rounds them. Activations are only clamped, so that the layer
 * stays one kernel. */
static void fake_quantise(tf_translator *t) {
    besra_value *x = t->op->variant ? tf_constant_input(t, 0) : tf_input(t, 0);
    int64_t count = besra_shape_count(&tf_real_input(t, 0)->shape),
            channels = t->op->variant && x->shape.rank ? x->shape.dims[x->shape.rank - 1] : 1;
    if (!x->constant) {
        level_range range = range_of(t, 0);
        t->skipped_rounding = true;
        tf_give(t, besra_nhwc_activate(
                       t->b, x, (besra_activation){BESRA_ACT_CLAMP, range.least, range.most}));
        return;
    }
    float *rounded;
    tf_give(t, besra_build_blank(t->b, BESRA_F32, x->shape, &rounded));
    for (int64_t channel = 0; channel < channels; channel++) {
        level_range range = range_of(t, channel);
        float inverse = 1 / range.step;
        for (int64_t i = channel; i < count; i += channels) {
            float inside = besra_clamp(((const float *)x->constant)[i], range.least, range.most);
            rounded[i] = floorf((inside - range.least) * inverse + 0.5f) * range.step + range.least;
        }
    }
}

const tf_operator tf_quantised_operators[] = {
    {"Dequantize", dequantise},
    {"FakeQuantWithMinMaxArgs", fake_quantise, .takes_dilated = true},
    {"FakeQuantWithMinMaxVars", fake_quantise, .takes_dilated = true},
    {"FakeQuantWithMinMaxVarsPerChannel", fake_quantise, 1},
    {0},
};
