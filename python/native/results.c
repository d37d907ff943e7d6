#define PY_SSIZE_T_CLEAN
#include "results.h"

#include <structmember.h>

#include "arrays.h"
#include "fields.h"

enum { CORNERS = 4, FIRST_TRANSPOSING_ORIENTATION = 5 };
enum { CLASS_IDS, BOXES, SCORES, PICTURE, OPTIONS, MODEL, COLUMNS, OBJECTS };

typedef struct {
    PyObject base;
    /* COLUMNS is a bytearray with the class ids, the boxes and the scores: the widest type first,
     * to keep them aligned. NumPy is slow to make an array, so each is made when first read. */
    PyObject *objects[OBJECTS];
    size_t count;
    unsigned width, height;
    char truncated;
} detections;

static PyObject *the_class;

static size_t boxes_offset(size_t count) { return count * sizeof(int64_t); }
static size_t scores_offset(size_t count) {
    return boxes_offset(count) + count * CORNERS * sizeof(float);
}

static PyObject *make_column(const detections *self, intptr_t column) {
    PyObject *bytes = self->objects[COLUMNS];
    if (!bytes)
        return PyErr_Format(PyExc_AttributeError, "the result is empty; a Detector makes them");
    int64_t dims[] = {(int64_t)self->count, CORNERS};
    if (column == CLASS_IDS) return array_over(bytes, 0, BESRA_I64, dims, 1);
    if (column == BOXES) return array_over(bytes, boxes_offset(self->count), BESRA_F32, dims, 2);
    return array_over(bytes, scores_offset(self->count), BESRA_F32, dims, 1);
}

static PyObject *get_column(PyObject *object, void *column) {
    detections *self = (detections *)object;
    PyObject **array = &self->objects[(intptr_t)column];
    if (!*array) *array = make_column(self, (intptr_t)column);
    Py_XINCREF(*array);
    return *array;
}

static int set_column(PyObject *object, PyObject *value, void *column) {
    PyObject **array = &((detections *)object)->objects[(intptr_t)column];
    PyObject *earlier = *array;
    Py_XINCREF(value);
    *array = value;
    Py_XDECREF(earlier);
    return 0;
}

static int traverse(PyObject *object, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(object));
    for (int i = 0; i < OBJECTS; i++) Py_VISIT(((detections *)object)->objects[i]);
    return 0;
}

static int clear(PyObject *object) {
    for (int i = 0; i < OBJECTS; i++) Py_CLEAR(((detections *)object)->objects[i]);
    return 0;
}

static void deallocate(PyObject *object) {
    PyObject_GC_UnTrack(object);
    clear(object);
    free_instance(object);
}

static PyGetSetDef columns[] = {
    {.name = "class_ids", .get = get_column, .set = set_column, .closure = (void *)CLASS_IDS},
    {.name = "boxes", .get = get_column, .set = set_column, .closure = (void *)BOXES},
    {.name = "scores", .get = get_column, .set = set_column, .closure = (void *)SCORES},
    {0},
};

/* An object that is NULL reads as None. */
static PyMemberDef members[] = {
    {.name = "_picture", .type = T_OBJECT, .offset = offsetof(detections, objects[PICTURE])},
    {.name = "_options", .type = T_OBJECT, .offset = offsetof(detections, objects[OPTIONS])},
    {.name = "_model", .type = T_OBJECT, .offset = offsetof(detections, objects[MODEL])},
    {.name = "width", .type = T_UINT, .offset = offsetof(detections, width)},
    {.name = "height", .type = T_UINT, .offset = offsetof(detections, height)},
    {.name = "truncated", .type = T_BOOL, .offset = offsetof(detections, truncated)},
    {0},
};

static PyType_Slot slots[] = {
    {.slot = Py_tp_getset, .pfunc = columns},     {.slot = Py_tp_members, .pfunc = members},
    {.slot = Py_tp_traverse, .pfunc = traverse},  {.slot = Py_tp_clear, .pfunc = clear},
    {.slot = Py_tp_dealloc, .pfunc = deallocate}, {0},
};

PyType_Spec detections_type = {
    .name = "besra._native.Detections",
    .basicsize = sizeof(detections),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

void results_use_class(PyObject *result_class) { the_class = new_reference(result_class); }

static PyObject *pack_columns(const besra_detection *found, size_t count) {
    /* One byte more, since an empty bytearray has no aligned memory to point to. */
    size_t size = scores_offset(count) + count * sizeof(float) + 1;
    PyObject *bytes = PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)size);
    if (!bytes) return NULL;
    char *memory = PyByteArray_AsString(bytes);
    int64_t *class_ids = (int64_t *)memory;
    float *boxes = (float *)(memory + boxes_offset(count));
    float *scores = (float *)(memory + scores_offset(count));
    for (size_t i = 0; i < count; i++) {
        float corners[CORNERS] = {found[i].x1, found[i].y1, found[i].x2, found[i].y2};
        memcpy(boxes + i * CORNERS, corners, sizeof corners);
        class_ids[i] = found[i].class_id;
        scores[i] = found[i].score;
    }
    return bytes;
}

/* It takes the value, which may be NULL after a failure. */
static bool set_attribute(PyObject *result, const char *name, PyObject *value) {
    bool is_set = value && PyObject_SetAttrString(result, name, value) == 0;
    Py_XDECREF(value);
    return is_set;
}

/* Result's class has None for each, so a field that the task lacks costs nothing. */
static const char *const field_names[] = {
    [BESRA_FIELD_KEYPOINTS] = "keypoints",  [BESRA_FIELD_ORIENTED_BOXES] = "oriented_boxes",
    [BESRA_FIELD_BOXES_3D] = "boxes_3d",    [BESRA_FIELD_CORNERS_3D] = "corners_3d",
    [BESRA_FIELD_TRACK_IDS] = "track_ids",  [BESRA_FIELD_MASK_WINDOWS] = "_mask_windows",
    [BESRA_FIELD_MASK_BITS] = "_mask_bits", [BESRA_FIELD_CLASS_SCORES] = "class_scores",
    [BESRA_FIELD_CLASS_MAP] = "class_map",  [BESRA_FIELD_DEPTH] = "depth",
    [BESRA_FIELD_ALPHA] = "alpha",          [BESRA_FIELD_MOTIONS] = "motions",
};

static bool copy_fields(const besra_results *results, size_t frame, PyObject *result) {
    for (besra_field name = 0; name <= BESRA_FIELD_ALPHA; name++) {
        besra_field_view view;
        if (!besra_results_field(results, frame, name, &view, sizeof view)) continue;
        PyObject *array = array_copy(view.data, view.size, view.type, view.dims, view.rank);
        if (!set_attribute(result, field_names[name], array)) return false;
        int x = (int)view.to_source[2], y = (int)view.to_source[5];
        if ((x || y) && !set_attribute(result, "map_origin", Py_BuildValue("ii", x, y)))
            return false;
    }
    return true;
}

static PyObject *result_alone(const besra_results *results, size_t frame, uint32_t width,
                              uint32_t height) {
    PyObject *result = PyType_GenericAlloc((PyTypeObject *)the_class, 0);
    if (!result) return NULL;
    detections *self = (detections *)result;
    self->width = width;
    self->height = height;
    self->truncated = (char)(besra_results_truncated(results, frame) != 0);
    const besra_detection *found = besra_results_detections(results, frame, &self->count);
    self->objects[COLUMNS] = pack_columns(found, self->count);
    if (!self->objects[COLUMNS] || !copy_fields(results, frame, result)) Py_CLEAR(result);
    return result;
}

static PyObject *list_second(const besra_results *results, size_t frame, const detections *first) {
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < first->count; i++) {
        size_t second_frame = 0;
        const besra_results *found = besra_results_second(results, frame, i, &second_frame);
        if (!keep_in(list, result_alone(found, second_frame, first->width, first->height)))
            Py_CLEAR(list);
    }
    return list;
}

PyObject *result_new(const besra_results *results, size_t frame, uint32_t width, uint32_t height) {
    PyObject *result = result_alone(results, frame, width, height);
    if (result && besra_results_second_model(results) &&
        !set_attribute(result, "_second", list_second(results, frame, (detections *)result)))
        Py_CLEAR(result);
    return result;
}

PyObject *result_of_frame(const besra_results *results, size_t index, const besra_frame *frame) {
    if (frame->orientation >= FIRST_TRANSPOSING_ORIENTATION)
        return result_new(results, index, frame->height, frame->width);
    return result_new(results, index, frame->width, frame->height);
}

static PyObject *list_places(const besra_tracker_info *info) {
    PyObject *places = PyList_New(0);
    for (size_t i = 0; places && i < info->place_count; i++) {
        const besra_place *place = &info->places[i];
        Py_ssize_t size = (Py_ssize_t)(place->point_count * 2 * sizeof *place->points);
        if (!keep_in(places, Py_BuildValue("yy#", place->name, place->points, size)))
            Py_CLEAR(places);
    }
    return places;
}

#define ARRAY_AND_COUNT(name, count)                                                               \
#name, info.name, (Py_ssize_t)(info.count * sizeof *info.name), #count, (Py_ssize_t)info.count

bool result_set_tracker(PyObject *result, const besra_tracker *tracker) {
    if (!tracker) return true;
    besra_tracker_info info;
    besra_tracker_get_info(tracker, &info, sizeof info);
    PyObject *state = Py_BuildValue(
        "{sy#sn sy#sn sy#sn sy#sn si}N", ARRAY_AND_COUNT(tracks, track_count),
        ARRAY_AND_COUNT(tentative, tentative_count), ARRAY_AND_COUNT(events, event_count),
        ARRAY_AND_COUNT(counts, count_count), "anchor", info.anchor, list_places(&info));
    return set_attribute(result, "_tracking", state);
}

PyObject *result_of_item(const besra_item *item) {
    besra_tracker_info info;
    besra_tracker_get_info(item->tracker, &info, sizeof info);
    if (!item->results && !info.place_count) return new_reference(Py_None);
    PyObject *result = result_new(item->results, 0, item->width, item->height);
    if (result && !(result_set_tracker(result, item->tracker) &&
                    (item->results || set_attribute(result, "is_end", new_reference(Py_True)))))
        Py_CLEAR(result);
    return result;
}

void result_set_origin(PyObject *result, PyObject *picture, PyObject *options, PyObject *model) {
    detections *self = (detections *)result;
    self->objects[PICTURE] = new_reference(picture);
    self->objects[OPTIONS] = new_reference(options);
    self->objects[MODEL] = new_reference(model);
}

PyObject *detections_of(PyObject *boxes, PyObject *scores, PyObject *class_ids, size_t *count) {
    besra_output box_span, score_span, id_span;
    if (!read_span(boxes, &box_span) || !read_span(scores, &score_span) ||
        !read_span(class_ids, &id_span))
        return NULL;
    *count = score_span.size / sizeof(float);
    if (box_span.size != score_span.size * CORNERS || id_span.size != *count * sizeof(int64_t)) {
        refuse("boxes, scores and class_ids differ in length; expected a row in each");
        return NULL;
    }
    PyObject *bytes =
        PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)(*count * sizeof(besra_detection)));
    if (!bytes) return NULL;
    besra_detection *rows = (besra_detection *)PyByteArray_AsString(bytes);
    for (size_t i = 0; i < *count; i++) {
        const float *box = (const float *)box_span.data + i * CORNERS;
        rows[i] = (besra_detection){
            .x1 = box[0],
            .y1 = box[1],
            .x2 = box[2],
            .y2 = box[3],
            .score = ((const float *)score_span.data)[i],
            .class_id = (int32_t)((const int64_t *)id_span.data)[i],
        };
    }
    return bytes;
}
