#include "model/dataset_names.h"

#include "base/portable.h"
#include "base/text.h"

/* By the dataset's own ids. 0 is the background, and COCO's have gaps. */
static const char *const coco[] = {NULL,           "person",         "bicycle",
                                   "car",          "motorcycle",     "airplane",
                                   "bus",          "train",          "truck",
                                   "boat",         "traffic light",  "fire hydrant",
                                   NULL,           "stop sign",      "parking meter",
                                   "bench",        "bird",           "cat",
                                   "dog",          "horse",          "sheep",
                                   "cow",          "elephant",       "bear",
                                   "zebra",        "giraffe",        NULL,
                                   "backpack",     "umbrella",       NULL,
                                   NULL,           "handbag",        "tie",
                                   "suitcase",     "frisbee",        "skis",
                                   "snowboard",    "sports ball",    "kite",
                                   "baseball bat", "baseball glove", "skateboard",
                                   "surfboard",    "tennis racket",  "bottle",
                                   NULL,           "wine glass",     "cup",
                                   "fork",         "knife",          "spoon",
                                   "bowl",         "banana",         "apple",
                                   "sandwich",     "orange",         "broccoli",
                                   "carrot",       "hot dog",        "pizza",
                                   "donut",        "cake",           "chair",
                                   "couch",        "potted plant",   "bed",
                                   NULL,           "dining table",   NULL,
                                   NULL,           "toilet",         NULL,
                                   "tv",           "laptop",         "mouse",
                                   "remote",       "keyboard",       "cell phone",
                                   "microwave",    "oven",           "toaster",
                                   "sink",         "refrigerator",   NULL,
                                   "book",         "clock",          "vase",
                                   "scissors",     "teddy bear",     "hair drier",
                                   "toothbrush"};
static const char *const voc[] = {
    NULL,        "aeroplane", "bicycle",     "bird",  "boat",        "bottle", "bus",
    "car",       "cat",       "chair",       "cow",   "diningtable", "dog",    "horse",
    "motorbike", "person",    "pottedplant", "sheep", "sofa",        "train",  "tvmonitor"};

bool besra_is_dataset_name(const char *name) { return besra_text_choice(name, "coco|voc") >= 0; }

besra_status besra_dataset_names(besra_region *region, const char *dataset, int *class_count,
                                 const char ***names, besra_error *error) {
    bool is_coco = strcmp(dataset, "coco") == 0;
    const char *const *by_id = is_coco ? coco : voc;
    int id_count = (int)(is_coco ? BESRA_COUNT(coco) : BESRA_COUNT(voc));
    const char **packed = BESRA_NEW(region, const char *, (size_t)id_count);
    if (!packed) return BESRA_OUT_OF_MEMORY(error);
    int named_count = 0;
    for (int id = 0; id < id_count; id++)
        if (by_id[id]) packed[named_count++] = by_id[id];
    if (*class_count == 0) *class_count = named_count;
    *names = packed;
    if (*class_count == named_count) return BESRA_OK;
    /* Other models keep the ids, with or without the background's. */
    int first_id = id_count - *class_count;
    if (first_id != 0 && first_id != 1)
        return BESRA_FAIL(error, BESRA_ERR_ARGUMENT,
                          "the names of %s are for %s classes, and the model has %d", dataset,
                          is_coco ? "80, 90 or 91" : "20 or 21", *class_count);
    for (int i = 0; i < *class_count; i++) packed[i] = by_id[first_id + i];
    return BESRA_OK;
}
