#include "model/preprocess.h"

#include <stdio.h>

#include "base/portable.h"
#include "base/text.h"
#include "model/task.h"

#define STRETCH .resize = BESRA_RESIZE_STRETCH
#define CENTRED .resize = BESRA_RESIZE_LETTERBOX
#define TOP_LEFT .resize = BESRA_RESIZE_LETTERBOX_TOP_LEFT
#define CROP .resize = BESRA_RESIZE_CENTRE_CROP
#define RGB .channel_order = BESRA_CHANNELS_RGB
#define BGR .channel_order = BESRA_CHANNELS_BGR
#define UNIT .std = {255, 255, 255}
#define BYTES .std = {1, 1, 1}
#define SIGNED_UNIT .mean = {127.5f, 127.5f, 127.5f}, .std = {127.5f, 127.5f, 127.5f}
#define IMAGENET_RGB RGB, .mean = {123.675f, 116.28f, 103.53f}, .std = {58.395f, 57.12f, 57.375f}
#define IMAGENET_BGR BGR, .mean = {103.53f, 116.28f, 123.675f}, .std = {57.375f, 57.12f, 58.395f}
#define PAD_WITH_MEAN .pad_value = BESRA_PAD_WITH_MEAN
#define PILLOW .sampling = BESRA_SAMPLE_AS_PILLOW

/* Each follows its authors' own code for inference. */
static const besra_known_preprocess known[] = {
    {"ultralytics",
     "Ultralytics, YOLOv5 to v9",
     {CENTRED, RGB, UNIT, .pad_value = 114, .rounds_size = true}},
    {"unit-stretch", "PP-YOLOE+, Darknet conversions", {STRETCH, RGB, UNIT, .pad_value = 114}},
    {"yolox", "YOLOX", {TOP_LEFT, BGR, BYTES, .pad_value = 114}},
    {"yolox-legacy", "YOLOX before August 2021", {TOP_LEFT, IMAGENET_RGB, .pad_value = 114}},
    {"imagenet", "RetinaNet, MMDetection", {TOP_LEFT, IMAGENET_RGB, PAD_WITH_MEAN}},
    {"rtmdet", "RTMDet", {TOP_LEFT, IMAGENET_BGR, .pad_value = 114, .rounds_size = true}},
    {"picodet", "PicoDet, PP-YOLOE", {STRETCH, IMAGENET_RGB}},
    {"nanodet", "NanoDet", {CENTRED, IMAGENET_BGR}},
    {"nanodet-plus", "NanoDet-Plus", {STRETCH, IMAGENET_BGR}},
    {"yunet", "YuNet", {TOP_LEFT, BGR, BYTES}},
    {"yolov5-lite",
     "YOLOv5-Lite",
     {CENTRED, RGB, UNIT, .pad_value = 114, .sampling = BESRA_SAMPLE_BY_AREA}},
    {"scrfd", "SCRFD", {TOP_LEFT, RGB, .mean = {127.5f, 127.5f, 127.5f}, .std = {128, 128, 128}}},
    {"yolo-nas", "YOLO-NAS", {CENTRED, RGB, UNIT, .pad_value = 114, .rounds_size = true}},
    {"damo-yolo", "DAMO-YOLO", {STRETCH, RGB, BYTES}},
    {"fastestdet", "FastestDet, Yolo-FastestV2", {STRETCH, BGR, UNIT}},
    {"centernet",
     "CenterNet",
     {CENTRED, BGR, .mean = {104.04f, 113.985f, 119.85f}, .std = {73.695f, 69.87f, 70.89f},
      .rounds_size = true}},
    {"tensorflow", "TensorFlow's MobileNets", {STRETCH, RGB, SIGNED_UNIT, PAD_WITH_MEAN}},
    {"mediapipe", "MediaPipe's BlazeFace", {CENTRED, RGB, SIGNED_UNIT, .rounds_size = true}},
    {"tensorflow-resnet",
     "TensorFlow's ResNets",
     {STRETCH, RGB, .mean = {123.68f, 116.779f, 103.939f}, BYTES, PAD_WITH_MEAN}},
    {"ultraface",
     "UltraFace, pytorch-ssd",
     {STRETCH, RGB, .mean = {127, 127, 127}, .std = {128, 128, 128}, PAD_WITH_MEAN}},
    {"caffe",
     "Caffe's SSD, RetinaFace",
     {STRETCH, BGR, .mean = {104, 117, 123}, BYTES, PAD_WITH_MEAN}},
    {"caffe-mobilenet", "Caffe's MobileNet-SSD", {STRETCH, BGR, SIGNED_UNIT, PAD_WITH_MEAN}},
    {"opencv-face",
     "OpenCV's face detector",
     {STRETCH, BGR, .mean = {104, 177, 123}, BYTES, PAD_WITH_MEAN}},
    {"detr",
     "DETR",
     {STRETCH, IMAGENET_RGB, PAD_WITH_MEAN, PILLOW, .short_side = 800, .long_side_limit = 1333}},
    {"rf-detr", "RF-DETR, LW-DETR", {STRETCH, IMAGENET_RGB, PAD_WITH_MEAN, PILLOW}},
    {"rt-detr", "RT-DETR, D-FINE", {STRETCH, RGB, UNIT, PILLOW}},
    {"ultralytics-rt-detr", "Ultralytics' RT-DETR", {STRETCH, RGB, UNIT}},
    {"centernet-3d",
     "tkDNN's CenterNet3D",
     {STRETCH, BGR, .mean = {123.675f, 116.28f, 103.53f}, .std = {58.395f, 57.12f, 57.375f}}},
    {"centertrack",
     "tkDNN's CenterTrack",
     {STRETCH, BGR, .mean = {104.014f, 114.034f, 119.917f}, .std = {73.603f, 69.891f, 70.915f}}},
    {"ultralytics-classify", "Ultralytics' classifiers", {CROP, RGB, UNIT, PILLOW}},
    {"torchvision-classify",
     "torchvision's classifiers",
     {CROP, IMAGENET_RGB, PILLOW, .crop_fraction = 0.875f}},
    {"timm",
     "most of timm",
     {CROP, IMAGENET_RGB, .sampling = BESRA_SAMPLE_BICUBIC, .crop_fraction = 0.875f}},
    {"yolov5-classify", "YOLOv5's classifiers", {CROP, IMAGENET_RGB}},
    {"imagenet-stretch", "DeepLab, SegFormer, Depth Anything", {STRETCH, IMAGENET_RGB}},
    {"shelfnet", "ShelfNet", {CENTRED, IMAGENET_RGB}},
    {"monodepth2", "Monodepth2", {STRETCH, RGB, UNIT}},
    {"modnet", "MODNet", {STRETCH, RGB, SIGNED_UNIT}},
};

/* For a head that says nothing about its framework. */
static const char *commonest_for(besra_task task) {
    switch (task) {
    case BESRA_TASK_CLASSIFY: return "torchvision-classify|timm|ultralytics-classify|tensorflow";
    case BESRA_TASK_SEMANTIC: return "imagenet-stretch|shelfnet|tensorflow";
    case BESRA_TASK_DEPTH: return "imagenet-stretch|monodepth2";
    case BESRA_TASK_MATTE: return "imagenet-stretch|modnet";
    default: return "ultralytics|unit-stretch|yolox|imagenet|tensorflow";
    }
}

const char *besra_sampling_name(besra_sampling sampling) {
    static const char *const names[] = {
        [BESRA_SAMPLE_AS_OPENCV] = "bilinear",    [BESRA_SAMPLE_AS_DARKNET] = "darknet",
        [BESRA_SAMPLE_AS_PILLOW] = "antialiased", [BESRA_SAMPLE_AS_TENSORFLOW] = "tensorflow",
        [BESRA_SAMPLE_BY_AREA] = "area",          [BESRA_SAMPLE_BICUBIC] = "bicubic"};
    return names[sampling];
}

const besra_known_preprocess *besra_known_preprocess_at(size_t index) {
    return index < BESRA_COUNT(known) ? &known[index] : NULL;
}

const besra_known_preprocess *besra_known_preprocess_named(const char *name) {
    for (size_t i = 0; name && i < BESRA_COUNT(known); i++)
        if (strcmp(known[i].name, name) == 0) return &known[i];
    return NULL;
}

static void copy_parts(besra_preprocess *to, const besra_preprocess *from, unsigned parts) {
    if (parts & BESRA_PREPROCESS_RESIZE) {
        to->resize = from->resize;
        to->crop_fraction = from->crop_fraction;
        to->floors_crop = from->floors_crop;
    }
    if (parts & BESRA_PREPROCESS_CHANNELS) to->channel_order = from->channel_order;
    if (parts & BESRA_PREPROCESS_MEAN) memcpy(to->mean, from->mean, sizeof to->mean);
    if (parts & BESRA_PREPROCESS_STD) memcpy(to->std, from->std, sizeof to->std);
    if (parts & BESRA_PREPROCESS_PAD) to->pad_value = from->pad_value;
    if (parts & BESRA_PREPROCESS_SAMPLING) {
        to->sampling = from->sampling;
        to->rounds_size = from->rounds_size;
    }
    if (parts & BESRA_PREPROCESS_SIZE_RULE) {
        to->short_side = from->short_side;
        to->long_side_limit = from->long_side_limit;
        to->size_divisor = from->size_divisor;
        to->scales_least = from->scales_least;
        to->padded_divisor = from->padded_divisor;
    }
}

void besra_state_preprocess(besra_stated_preprocess *stated, const besra_preprocess *rule,
                            unsigned parts, const char *source) {
    copy_parts(&stated->rule, rule, parts);
    stated->parts |= parts;
    if (parts & BESRA_PREPROCESS_NEEDED) stated->source = source;
}

/* People round these numbers to one decimal. */
static bool colours_agree(const float *a, const float *b) {
    const float tolerance = 0.1f;
    for (int c = 0; c < 3; c++)
        if (fabsf(a[c] - b[c]) > tolerance) return false;
    return true;
}

static unsigned differing_parts(const besra_preprocess *a, const besra_preprocess *b) {
    unsigned parts = 0;
    if (a->resize != b->resize) parts |= BESRA_PREPROCESS_RESIZE;
    if (a->channel_order != b->channel_order) parts |= BESRA_PREPROCESS_CHANNELS;
    if (!colours_agree(a->mean, b->mean)) parts |= BESRA_PREPROCESS_MEAN;
    if (!colours_agree(a->std, b->std)) parts |= BESRA_PREPROCESS_STD;
    return parts;
}

/* Returns the parts that they give. */
static unsigned read_settings(const besra_settings *settings, besra_preprocess *rule) {
    unsigned parts = 0;
    *rule =
        (besra_preprocess){.resize = settings->resize, .channel_order = settings->channel_order};
    if (settings->resize) parts |= BESRA_PREPROCESS_RESIZE;
    if (settings->channel_order) parts |= BESRA_PREPROCESS_CHANNELS;
    if (settings->mean.count) {
        memcpy(rule->mean, settings->mean.values, sizeof rule->mean);
        parts |= BESRA_PREPROCESS_MEAN;
    }
    if (settings->std.count) {
        memcpy(rule->std, settings->std.values, sizeof rule->std);
        parts |= BESRA_PREPROCESS_STD;
    }
    if (settings->pad.count) {
        rule->pad_value = settings->pad.values[0];
        parts |= BESRA_PREPROCESS_PAD;
    }
    return parts;
}

/* The first of the variants that agree with `rule` in these parts, or NULL. `disputed` gets the
 * parts in which those differ among themselves. */
static const besra_preprocess *first_agreeing(const char *variants, const besra_preprocess *rule,
                                              unsigned parts, unsigned *disputed) {
    const besra_preprocess *first = NULL;
    *disputed = 0;
    for (size_t i = 0; i < BESRA_COUNT(known); i++) {
        if (variants && besra_text_choice(known[i].name, variants) < 0) continue;
        if (differing_parts(&known[i].rule, rule) & parts) continue;
        if (!first) first = &known[i].rule;
        *disputed |= differing_parts(&known[i].rule, first);
    }
    return first;
}

/* These two refine a rule, and single out no variant. */
static void refine(const besra_settings *settings, besra_preprocess *rule) {
    static const besra_sampling samplings[] = {
        [BESRA_INTERPOLATION_BILINEAR] = BESRA_SAMPLE_AS_OPENCV,
        [BESRA_INTERPOLATION_AREA] = BESRA_SAMPLE_BY_AREA,
        [BESRA_INTERPOLATION_ANTIALIASED] = BESRA_SAMPLE_AS_PILLOW,
        [BESRA_INTERPOLATION_BICUBIC] = BESRA_SAMPLE_BICUBIC};
    if (settings->interpolation) rule->sampling = samplings[settings->interpolation];
    if (settings->crop_fraction.count) rule->crop_fraction = settings->crop_fraction.values[0];
    if (rule->resize != BESRA_RESIZE_CENTRE_CROP) rule->crop_fraction = 0;
}

unsigned besra_resolve_preprocess(const besra_settings *settings, const char *variants,
                                  besra_stated_preprocess *stated) {
    besra_preprocess given;
    unsigned given_parts = read_settings(settings, &given);
    given.crop_fraction = stated->rule.crop_fraction;
    given.floors_crop = stated->rule.floors_crop;
    besra_state_preprocess(stated, &given, given_parts,
                           settings->path ? settings->path : "the options");

    /* A user's mean and std may single out one of a family's variants. */
    unsigned disputed;
    const besra_preprocess *usual =
        first_agreeing(variants, &given, given_parts & BESRA_PREPROCESS_NORMALISING, &disputed);
    if (!usual) usual = first_agreeing(variants, &given, 0, &disputed);
    if (!variants) disputed = BESRA_PREPROCESS_NEEDED;

    /* The padding and the sampling are those of the variant that is most like what is known. */
    unsigned unused;
    const besra_preprocess *closest =
        first_agreeing(variants, &stated->rule, stated->parts, &unused);
    if (!closest && stated->rule.resize == BESRA_RESIZE_CENTRE_CROP && !variants)
        closest = &besra_known_preprocess_named("torchvision-classify")->rule;
    copy_parts(&stated->rule, closest ? closest : usual, BESRA_PREPROCESS_ALL & ~stated->parts);
    refine(settings, &stated->rule);
    if (!stated->source) stated->source = "its family";
    return disputed & ~stated->parts;
}

static void write_colours(FILE *to, const char *name, const float *values) {
    fprintf(to, " `%s=%s,%s,%s`", name, besra_text_of_float(values[0]).text,
            besra_text_of_float(values[1]).text, besra_text_of_float(values[2]).text);
}

static void write_options(FILE *to, const besra_preprocess *rule, unsigned parts) {
    static const char *const resizes[] = {[BESRA_RESIZE_STRETCH] = "stretch",
                                          [BESRA_RESIZE_LETTERBOX] = "letterbox",
                                          [BESRA_RESIZE_LETTERBOX_TOP_LEFT] = "letterbox-top-left",
                                          [BESRA_RESIZE_CENTRE_CROP] = "centre-crop"};
    if (parts & BESRA_PREPROCESS_RESIZE) fprintf(to, " `resize=%s`", resizes[rule->resize]);
    if (parts & BESRA_PREPROCESS_RESIZE && rule->crop_fraction)
        fprintf(to, " `crop_fraction=%s` `interpolation=%s`",
                besra_text_of_float(rule->crop_fraction).text, besra_sampling_name(rule->sampling));
    if (parts & BESRA_PREPROCESS_CHANNELS)
        fprintf(to, " `channel_order=%s`",
                rule->channel_order == BESRA_CHANNELS_BGR ? "bgr" : "rgb");
    if (parts & BESRA_PREPROCESS_MEAN) write_colours(to, "mean", rule->mean);
    if (parts & BESRA_PREPROCESS_STD) write_colours(to, "std", rule->std);
}

const char *besra_preprocess_advice(besra_region *region, const char *variants, besra_task task,
                                    unsigned unknown) {
    char text[sizeof(besra_error)] = "";
    FILE *to = fmemopen(text, sizeof text - 1, "w");
    if (!to) return NULL;
    fputs("nothing says how it takes pixels, and a wrong guess gives wrong ", to);
    fputs(besra_task_is_map(task) ? "results"
                                  : "boxes. `besra probe` tries the known ways on your pictures",
          to);
    for (size_t i = 0; i < BESRA_COUNT(known); i++) {
        if (besra_text_choice(known[i].name, variants ? variants : commonest_for(task)) < 0)
            continue;
        fprintf(to, ". For %s, give", known[i].users);
        write_options(to, &known[i].rule, unknown);
    }
    fclose(to);
    return besra_region_format(region, "%s", text);
}

static void scale_least(const besra_preprocess *rule, double source_width, double source_height,
                        int *width, int *height) {
    double across = rule->short_side / source_width;
    double down = rule->short_side / source_height;
    double scale = fabs(1 - across) < fabs(1 - down) ? across : down;
    scale = fmin(scale, rule->long_side_limit / fmax(source_width, source_height));
    double divisor = BESRA_MAX(rule->size_divisor, 1);
    *width = (int)(fmax(nearbyint(scale * source_width / divisor), 1) * divisor);
    *height = (int)(fmax(nearbyint(scale * source_height / divisor), 1) * divisor);
}

void besra_preprocess_unpadded_size(const besra_preprocess *rule, int64_t source_width,
                                    int64_t source_height, int *width, int *height) {
    double scale = fmin(rule->short_side / (double)BESRA_MIN(source_width, source_height),
                        rule->long_side_limit / (double)BESRA_MAX(source_width, source_height));
    *width = (int)fmax(round(scale * (double)source_width), 1);
    *height = (int)fmax(round(scale * (double)source_height), 1);
}

/* It rounds as the transformers library does, since a pixel more or less moves the scores. */
void besra_preprocess_size(const besra_preprocess *rule, int64_t source_width,
                           int64_t source_height, int *width, int *height) {
    if (rule->padded_divisor) {
        besra_preprocess_unpadded_size(rule, source_width, source_height, width, height);
        *width = (int)besra_ceil_div(*width, rule->padded_divisor) * rule->padded_divisor;
        *height = (int)besra_ceil_div(*height, rule->padded_divisor) * rule->padded_divisor;
        return;
    }
    if (rule->scales_least) {
        scale_least(rule, (double)source_width, (double)source_height, width, height);
        return;
    }
    double less = (double)BESRA_MIN(source_width, source_height);
    double more = (double)BESRA_MAX(source_width, source_height);
    bool is_limited = more / less * rule->short_side > rule->long_side_limit;
    double side = is_limited ? rule->long_side_limit * less / more : rule->short_side;
    double short_side = nearbyint(side);
    double long_side = short_side == less ? more : floor(side * more / less);
    double divisor = BESRA_MAX(rule->size_divisor, 1);
    short_side = fmax(short_side - fmod(short_side, divisor), divisor);
    long_side = fmax(long_side - fmod(long_side, divisor), divisor);
    *width = (int)(source_width < source_height ? short_side : long_side);
    *height = (int)(source_width < source_height ? long_side : short_side);
}
