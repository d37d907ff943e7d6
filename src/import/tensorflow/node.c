#include "import/tensorflow/node.h"

besra_value *tf_computed(const tf_translator *t, tf_ref ref) {
    const tf_slot *slot = &t->slots[ref.node->number];
    BESRA_SUPPORT(t->b, ref.port < slot->count && slot->values[ref.port],
                  "needs output %d of `%.200s`, which is not computed", ref.port, ref.node->name);
    return slot->values[ref.port];
}

void tf_begin(tf_translator *t, const tf_node *node) {
    t->node = node;
    t->attrs =
        (besra_attributes){.b = t->b, .list = node->attributes, .count = node->attribute_count};
    t->b->name = node->name;
}

void tf_end(tf_translator *t) {
    /* These only repeat what the inputs tell, or say how TensorFlow should run the node. */
    static const char harmless[] = "N|U|Index|SrcT|dtype|out_type|index_type|use_cudnn_on_gpu|"
                                   "message|frame_name|is_constant|parallel_iterations";
    besra_attrs_finish(&t->attrs, harmless);
    t->node = NULL;
}

besra_value *tf_input(tf_translator *t, int input) {
    BESRA_EXPECT(t->b, input >= 0 && input < t->node->input_count,
                 "lacks its input %d, counted from 0", input);
    return tf_computed(t, t->node->inputs[input]);
}

besra_value *tf_real_input(tf_translator *t, int input) {
    besra_value *value = tf_input(t, input);
    BESRA_SUPPORT(t->b, value->type == BESRA_F32, "its input %d holds %s; expected real numbers",
                  input, besra_type_name(value->type));
    return value;
}

besra_value *tf_constant_input(tf_translator *t, int input) {
    besra_value *value = tf_input(t, input);
    BESRA_SUPPORT(t->b, value->constant, "its input %d depends on the picture; expected a constant",
                  input);
    return value;
}

besra_value *tf_optional_constant(tf_translator *t, int input) {
    if (input >= t->node->input_count) return NULL;
    tf_real_input(t, input);
    return tf_constant_input(t, input);
}

besra_value **tf_outputs(tf_translator *t, int64_t count) {
    tf_slot *slot = &t->slots[t->node->number];
    slot->values = BESRA_BUILD_NEW(t->b, besra_value *, count);
    slot->count = (int)count;
    return slot->values;
}

void tf_give(tf_translator *t, besra_value *value) { *tf_outputs(t, 1) = value; }

besra_ints tf_ints_input(tf_translator *t, int input, int64_t count) {
    besra_value *value = besra_build_cast(t->b, tf_constant_input(t, input), BESRA_I64);
    besra_ints list = {value->constant, besra_shape_count(&value->shape)};
    BESRA_EXPECT(t->b, count < 0 || list.count == count,
                 "its input %d has %lld numbers; expected %lld", input, (long long)list.count,
                 (long long)count);
    besra_build_spend(t->b, list.count);
    for (int64_t i = 0; i < list.count; i++)
        BESRA_SUPPORT(t->b, list.at[i] >= INT32_MIN && list.at[i] <= INT32_MAX,
                      "its input %d holds %lld, over the limit of 32 bits", input,
                      (long long)list.at[i]);
    return list;
}
