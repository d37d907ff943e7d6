/* A COCO annotation file: https://cocodataset.org/#format-data */
#include "base/array.h"
#include "base/observer.h"
#include "base/portable.h"
#include "base/text.h"
#include "formats/labels/readers.h"
#include "formats/labels/shapes.h"

/* The lists may come in any order, so an annotation's ids are looked up afterwards. */
typedef struct {
    kit_image_id image;
    int64_t category;
} annotation_ids;

typedef struct {
    kit_dataset *dataset;
    annotation_ids *ids; /* One for each object. */
    size_t id_count;
    bool has_id_zero;
} coco_reader;

enum { IMAGE_ID, IMAGE_FILE, IMAGE_WIDTH, IMAGE_HEIGHT };
enum { CATEGORY_ID, CATEGORY_NAME };
enum { OBJECT_ID, OBJECT_IMAGE, OBJECT_CATEGORY, OBJECT_BOX, OBJECT_AREA, OBJECT_CROWD };

static besra_status copy_id(kit_dataset *d, const kit_json_value *value, kit_image_id *id,
                            besra_error *error) {
    *id = (kit_image_id){.number = value->integer};
    if (!value->text) return BESRA_OK;
    id->text = besra_region_format(&d->strings, "%s", value->text);
    return id->text ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

static char *copy_trimmed(kit_dataset *d, const kit_json_value *value) {
    char *copy = besra_region_format(&d->strings, "%s", value->text ? value->text : "");
    return copy ? besra_text_trim(copy) : NULL;
}

static besra_status take_image(void *reader, const kit_json_value *values, besra_error *error) {
    kit_dataset *d = ((coco_reader *)reader)->dataset;
    char *file = copy_trimmed(d, &values[IMAGE_FILE]);
    if (!file) return BESRA_OUT_OF_MEMORY(error);
    for (char *at = strchr(file, '\\'); at; at = strchr(at, '\\')) *at = '/';
    kit_dataset_image image = {.file = file,
                               .width = kit_side_of(values[IMAGE_WIDTH].number),
                               .height = kit_side_of(values[IMAGE_HEIGHT].number)};
    BESRA_TRY(copy_id(d, &values[IMAGE_ID], &image.id, error));
    return KIT_APPEND(d->images, d->image_count, image, error);
}

static besra_status take_category(void *reader, const kit_json_value *values, besra_error *error) {
    kit_dataset *d = ((coco_reader *)reader)->dataset;
    const char *name = copy_trimmed(d, &values[CATEGORY_NAME]);
    if (!name) return BESRA_OUT_OF_MEMORY(error);
    kit_category category = {.id = values[CATEGORY_ID].integer, .name = *name ? name : NULL};
    if (category.id < 0)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "a category has the id %lld; expected 0 or more", (long long)category.id);
    return KIT_APPEND(d->categories, d->category_count, category, error);
}

static besra_status take_annotation(void *reader, const kit_json_value *values,
                                    besra_error *error) {
    coco_reader *r = reader;
    kit_dataset *d = r->dataset;
    kit_labelled_box object = {.is_crowd = values[OBJECT_CROWD].number != 0};
    memcpy(object.box, values[OBJECT_BOX].box, sizeof object.box);
    if (object.box[2] < 0 || object.box[3] < 0)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "a bbox has a negative size; expected x, y, width, height");
    const kit_json_value *area = &values[OBJECT_AREA], *id = &values[OBJECT_ID];
    object.area = area->is_present ? area->number : object.box[2] * object.box[3];
    r->has_id_zero |= id->is_present && !id->text && id->integer == 0;
    annotation_ids ids = {.category = values[OBJECT_CATEGORY].integer};
    BESRA_TRY(copy_id(d, &values[OBJECT_IMAGE], &ids.image, error));
    BESRA_TRY(KIT_APPEND(r->ids, r->id_count, ids, error));
    return KIT_APPEND(d->objects, d->object_count, object, error);
}

static const kit_json_record image_record = {
    .name = "an image",
    .take = take_image,
    .fields = {[IMAGE_ID] = {"id", KIT_JSON_ID, .is_required = true},
               [IMAGE_FILE] = {"file_name", KIT_JSON_TEXT},
               [IMAGE_WIDTH] = {"width", KIT_JSON_NUMBER},
               [IMAGE_HEIGHT] = {"height", KIT_JSON_NUMBER}},
};

static const kit_json_record category_record = {
    .name = "a category",
    .take = take_category,
    .fields = {[CATEGORY_ID] = {"id", KIT_JSON_INTEGER, .is_required = true},
               [CATEGORY_NAME] = {"name", KIT_JSON_TEXT}},
};

static const kit_json_record annotation_record = {
    .name = "an annotation",
    .take = take_annotation,
    .fields = {[OBJECT_ID] = {"id", KIT_JSON_ID},
               [OBJECT_IMAGE] = {"image_id", KIT_JSON_ID, .is_required = true},
               [OBJECT_CATEGORY] = {"category_id", KIT_JSON_INTEGER, .is_required = true},
               [OBJECT_BOX] = {"bbox", KIT_JSON_BOX, .is_required = true},
               [OBJECT_AREA] = {"area", KIT_JSON_NUMBER},
               [OBJECT_CROWD] = {"iscrowd", KIT_JSON_NUMBER}},
};

static const kit_json_record file_record = {
    .name = "the file",
    .fields = {{"images", KIT_JSON_RECORDS, .items = &image_record},
               {"categories", KIT_JSON_RECORDS, .items = &category_record},
               {"annotations", KIT_JSON_RECORDS, .items = &annotation_record}},
};

static const kit_json_layout layout = {
    .alone = &file_record,
    .description = "COCO annotations: an object with images, annotations and categories",
};

static besra_status check_ids(const kit_dataset *d, besra_error *error) {
    if (!d->image_count || !d->category_count)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "%s: has no %s; expected %s", d->path,
                          d->image_count ? "categories" : "images", layout.description);
    for (size_t i = 1; i < d->image_count; i++)
        if (kit_compare_image_ids(&d->images[i - 1].id, &d->images[i].id) == 0)
            return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                              "%s: the images %s and %s have the same id; were two files joined?",
                              d->path, d->images[i - 1].file, d->images[i].file);
    for (size_t i = 1; i < d->category_count; i++)
        if (d->categories[i - 1].id == d->categories[i].id)
            return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "%s: two categories have the id %lld",
                              d->path, (long long)d->categories[i].id);
    return BESRA_OK;
}

static besra_status resolve_ids(const coco_reader *r, besra_error *error) {
    kit_dataset *d = r->dataset;
    BESRA_TRY(kit_dataset_index(d, error));
    BESRA_TRY(check_ids(d, error));
    for (size_t i = 0; i < d->object_count; i++) {
        const kit_dataset_image *image = kit_dataset_find_image(d, r->ids[i].image);
        const kit_category *category = kit_dataset_find_category(d, r->ids[i].category);
        if (!image || !category)
            return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "%s: annotation %zu has %s", d->path,
                              i + 1,
                              image ? "a category_id that is not among the categories"
                                    : "an image_id that is not among the images");
        d->objects[i].image = (uint32_t)(image - d->images);
        d->objects[i].category = (uint32_t)(category - d->categories);
    }
    return BESRA_OK;
}

besra_status kit_read_coco_labels(const char *path, kit_dataset *dataset,
                                  const besra_observer *observer, besra_error *error) {
    BESRA_TRY(kit_dataset_add_file(dataset, path, error));
    dataset->path = dataset->files[0];
    coco_reader reader = {.dataset = dataset};
    besra_status status = kit_json_read(path, &layout, &reader, observer, error);
    if (status == BESRA_OK) status = resolve_ids(&reader, error);
    free(reader.ids);
    if (status == BESRA_OK && reader.has_id_zero)
        kit_notice(observer,
                   "%s has an annotation with id 0. pycocotools counts a match with it as false, "
                   "so its figures will be a little lower",
                   path);
    return status;
}

/* ---- Masks, keypoints and oriented boxes ----------------------------------------------------- */

typedef struct {
    kit_dataset *dataset;
    size_t next_object;
} shape_reader;

enum { SHAPE_MASK, SHAPE_KEYPOINTS };

/* COCO has no oriented boxes, so tools write them as polygons of four corners. */
static besra_status take_shape(void *reader, const kit_json_value *values, besra_error *error) {
    shape_reader *r = reader;
    kit_dataset *d = r->dataset;
    if (r->next_object == d->object_count)
        return BESRA_FAIL(error, BESRA_ERR_IO, "the file changed while it was read");
    kit_labelled_box *object = &d->objects[r->next_object++];
    const kit_json_value *mask = &values[SHAPE_MASK], *keypoints = &values[SHAPE_KEYPOINTS];
    if (kit_has_measure(d, BESRA_MEASURE_MASKS))
        BESRA_TRY(kit_set_json_mask(d, mask, &d->images[object->image], object, error));
    if (kit_has_measure(d, BESRA_MEASURE_ORIENTED_BOXES) && mask->list_count == 1 &&
        mask->count == KIT_CORNER_NUMBERS)
        BESRA_TRY(kit_set_corners(d, mask->numbers, object, error));
    if (!kit_has_measure(d, BESRA_MEASURE_KEYPOINTS)) return BESRA_OK;
    return kit_set_keypoints(d, keypoints->numbers, keypoints->count, object, error);
}

static const kit_json_record shape_record = {
    .name = "an annotation",
    .take = take_shape,
    .fields = {[SHAPE_MASK] = {"segmentation", KIT_JSON_MASK, .items = &kit_rle_record},
               [SHAPE_KEYPOINTS] = {"keypoints", KIT_JSON_NUMBERS}},
};

static const kit_json_record shape_file_record = {
    .name = "the file",
    .fields = {{"annotations", KIT_JSON_RECORDS, .items = &shape_record}},
};

besra_status kit_read_coco_shapes(kit_dataset *dataset, const besra_observer *observer,
                                  besra_error *error) {
    const kit_json_layout shapes = {.alone = &shape_file_record, .description = layout.description};
    return kit_json_read(dataset->path, &shapes, &(shape_reader){.dataset = dataset}, observer,
                         error);
}
