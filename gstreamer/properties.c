#include "gstreamer/properties.h"

typedef enum { TEXT, FLAG, THRESHOLD, LIMIT, COUNT, PRECISION } value_kind;

typedef struct {
    const char *name;
    value_kind kind;
    size_t offset;
    const char *help;
    gboolean is_on; /* A flag's default. */
} property;

#define AT(field) offsetof(element_properties, field)

/* A property's id is its place here, counted from 1. */
static const property table[] = {
    {"model", TEXT, AT(setup.model),
     "A file, a name from `besra models`, or hf:OWNER/REPO. Unset, the default model"},
    {"weights", TEXT, AT(setup.weights), "Unset, the .weights file beside the .cfg"},
    {"names", TEXT, AT(setup.names), "A file of class names, or coco or voc"},
    {"settings", TEXT, AT(setup.settings),
     "How the model takes pixels. Unset, the .besra file beside the model"},
    {"task", TEXT, AT(setup.task), "For a model file that does not say its task"},
    {"device", TEXT, AT(setup.device), "auto, cpu or cuda[:N]. Unset, auto"},
    {"precision", PRECISION, AT(setup.precision), "The network's numbers"},
    {"calibration", TEXT, AT(setup.calibration), "For int8: what `besra calibrate` wrote"},
    {"threads", COUNT, AT(setup.threads), "On the CPU. 0 is one for each core"},
    {"in-flight", COUNT, AT(setup.in_flight),
     "Frames that are worked on at once. 0 is three on a GPU, and one on the CPU"},
    {"classes", TEXT, AT(setup.classes), "Only these ids or names, such as 0,2,dog"},
    {"max-det", LIMIT, AT(setup.max_detections),
     "The most boxes for a frame. 0 is no limit, and -1 the model's own"},
    {"agnostic", FLAG, AT(setup.agnostic), "Boxes of different classes suppress each other too"},
    {"track", FLAG, AT(setup.track), "Follow objects from frame to frame, and give each an id"},
    {"camera-motion", FLAG, AT(setup.camera_motion), "Track, allowing for a camera that moves"},
    {"conf", THRESHOLD, AT(controls.conf), "Keep scores above this. -1 is the model's own"},
    {"iou", THRESHOLD, AT(controls.iou), "Overlaps above this suppress. -1 is the model's own"},
    {"draw", FLAG, AT(controls.draw), "Draw the results on the frames"},
    {"post-messages", FLAG, AT(controls.post_messages), "Post each frame's results on the bus",
     .is_on = TRUE},
};

static GType precision_type(void) {
    static const GEnumValue values[] = {
        {BESRA_PRECISION_DEFAULT, "fp16 on GPUs that are faster in it, otherwise fp32", "default"},
        {BESRA_PRECISION_FP32, "32-bit floating point", "fp32"},
        {BESRA_PRECISION_FP16, "16-bit floating point, on a GPU or Arm", "fp16"},
        {BESRA_PRECISION_INT8, "8-bit integers, by a calibration", "int8"},
        {BESRA_PRECISION_BF16, "bfloat16, on a CPU that has it", "bf16"},
        {0}};
    return g_enum_register_static("GstBesraPrecision", values);
}

static GParamSpec *specify(const property *p) {
    const char *name = p->name, *help = p->help;
    GParamFlags flags = G_PARAM_READWRITE | G_PARAM_CONSTRUCT | G_PARAM_STATIC_STRINGS;
    flags |= p->offset >= AT(controls) ? GST_PARAM_MUTABLE_PLAYING : GST_PARAM_MUTABLE_READY;
    switch (p->kind) {
    case TEXT: return g_param_spec_string(name, name, help, NULL, flags);
    case FLAG: return g_param_spec_boolean(name, name, help, p->is_on, flags);
    case THRESHOLD: return g_param_spec_float(name, name, help, -1, 1, -1, flags);
    case LIMIT: return g_param_spec_int(name, name, help, -1, G_MAXINT, -1, flags);
    case COUNT: return g_param_spec_uint(name, name, help, 0, G_MAXINT, 0, flags);
    default:
        return g_param_spec_enum(name, name, help, precision_type(), BESRA_PRECISION_DEFAULT,
                                 flags);
    }
}

void element_properties_install(GObjectClass *class) {
    for (guint i = 0; i < G_N_ELEMENTS(table); i++)
        g_object_class_install_property(class, i + 1, specify(&table[i]));
}

void element_properties_set(element_properties *properties, guint id, const GValue *value) {
    const property *p = &table[id - 1];
    void *field = G_STRUCT_MEMBER_P(properties, p->offset);
    switch (p->kind) {
    case TEXT:
        g_free(*(char **)field);
        *(char **)field = g_value_dup_string(value);
        break;
    case FLAG: *(gboolean *)field = g_value_get_boolean(value); break;
    case THRESHOLD: *(float *)field = g_value_get_float(value); break;
    case LIMIT: *(int *)field = g_value_get_int(value); break;
    case COUNT: *(guint *)field = g_value_get_uint(value); break;
    case PRECISION: *(int *)field = g_value_get_enum(value); break;
    }
}

void element_properties_get(const element_properties *properties, guint id, GValue *value) {
    const property *p = &table[id - 1];
    const void *field = (const char *)properties + p->offset;
    switch (p->kind) {
    case TEXT: g_value_set_string(value, *(char *const *)field); break;
    case FLAG: g_value_set_boolean(value, *(const gboolean *)field); break;
    case THRESHOLD: g_value_set_float(value, *(const float *)field); break;
    case LIMIT: g_value_set_int(value, *(const int *)field); break;
    case COUNT: g_value_set_uint(value, *(const guint *)field); break;
    case PRECISION: g_value_set_enum(value, *(const int *)field); break;
    }
}

element_properties element_properties_copy(const element_properties *properties) {
    element_properties copy = *properties;
    for (const property *p = table; p < table + G_N_ELEMENTS(table); p++) {
        char **text = G_STRUCT_MEMBER_P(&copy, p->offset);
        if (p->kind == TEXT) *text = g_strdup(*text);
    }
    return copy;
}

void element_properties_clear(element_properties *properties) {
    for (const property *p = table; p < table + G_N_ELEMENTS(table); p++)
        if (p->kind == TEXT) g_free(G_STRUCT_MEMBER(char *, properties, p->offset));
}
