#include "import/tensorflow/label_map.h"

#include "import/tensorflow/text.h"

enum { ITEM_NAME = 1, ITEM_ID, ITEM_DISPLAY_NAME, MOST_CLASSES = 1 << 20 };

static const besra_text_field item_fields[] = {
    {"name", ITEM_NAME, BESRA_TEXT_STRING},
    {"id", ITEM_ID, BESRA_TEXT_INTEGER},
    {"label", ITEM_ID, BESRA_TEXT_INTEGER}, /* In Caffe's SSD. */
    {"display_name", ITEM_DISPLAY_NAME, BESRA_TEXT_STRING},
    {NULL, 0, BESRA_TEXT_SKIPPED}};
static const besra_text_field map_fields[] = {{"item", 1, BESRA_TEXT_MESSAGE, item_fields}, {0}};

typedef struct {
    const char *text;
    int class_count;
    const char **names;
} label_map;

bool tf_is_label_map(besra_bytes file) { return besra_text_starts_with(file, "item"); }

static const char *name_of(besra_builder *b, besra_bytes item) {
    const char *shown = besra_wire_text(b, item, ITEM_DISPLAY_NAME);
    return *shown ? shown : besra_wire_text(b, item, ITEM_NAME);
}

static int largest_id(besra_builder *b, besra_bytes items, int most) {
    int largest = 0, number = 1;
    for (besra_wire_field item; besra_wire_next_of(b, &items, 1, &item); number++) {
        const char *name = name_of(b, item.bytes);
        int64_t id = (int64_t)besra_wire_find(b, item.bytes, ITEM_ID).value;
        BESRA_EXPECT(b, *name && besra_wire_count(b, item.bytes, ITEM_ID) == 1,
                     "its item %d needs a name and one id", number);
        BESRA_EXPECT(b, id != 0 || strcasestr(name, "background") || strcasestr(name, "none"),
                     "gives `%.80s` the id 0, which is the background's; expected ids from 1",
                     name);
        BESRA_EXPECT(
            b, id >= 0 && id <= most,
            "gives `%.80s` the id %lld; expected 1 to %d, for the classes of the model. Is "
            "it this model's label map?",
            name, (long long)id, most);
        largest = BESRA_MAX(largest, (int)id);
    }
    BESRA_EXPECT(b, largest > 0, "names no class");
    return largest;
}

static void read_items(besra_builder *b, void *context) {
    label_map *map = context;
    besra_bytes items = besra_text_to_wire(b, map->text, map_fields);
    int largest = largest_id(b, items, map->class_count ? map->class_count : MOST_CLASSES);
    if (!map->class_count) map->class_count = largest;
    map->names = BESRA_BUILD_NEW(b, const char *, map->class_count);
    /* Of several items with one id, the first counts, as in the Object Detection API. */
    for (besra_wire_field item; besra_wire_next_of(b, &items, 1, &item);) {
        uint64_t id = besra_wire_find(b, item.bytes, ITEM_ID).value;
        if (id && !map->names[id - 1]) map->names[id - 1] = name_of(b, item.bytes);
    }
}

besra_status tf_label_map_read(besra_region *region, const char *text, int *class_count,
                               const char ***names, besra_error *error) {
    label_map map = {text, *class_count};
    besra_graph memory = {0};
    besra_builder b = {&memory, error, "", TF_LEAST_BYTES};
    besra_status status = besra_build_run(&b, read_items, &map);
    besra_region_adopt(region, &memory.region);
    if (status == BESRA_OK) *class_count = map.class_count, *names = map.names;
    return status;
}
