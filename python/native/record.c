#include "record.h"

#include "fields.h"
#include "results.h"

#define STRUCT besra_record
// clang-format off
static const field record_fields[] = {
    FIELD(source), FIELD(tag), FIELD(truncated), FIELD(class_names), FIELD(class_count),
    FIELD(width), FIELD(height), FIELD(is_video), FIELD(is_live), FIELD(is_end),
    FIELD(frame), FIELD(dropped), FIELD(time), FIELD(received),
    FIELD(keypoints), FIELD(keypoint_count), FIELD(oriented_boxes), FIELD(boxes_3d),
    FIELD(corners_3d), FIELD(track_ids), FIELD(mask_windows), FIELD(mask_bits), FIELD(mask_bytes),
    FIELD(class_scores), FIELD(class_score_count), FIELD(class_map), FIELD(depth), FIELD(alpha),
    FIELD(map_x), FIELD(map_y), FIELD(map_width), FIELD(map_height),
    FIELD(tracks), FIELD(track_count), FIELD(tentative), FIELD(tentative_count),
    FIELD(events), FIELD(event_count), FIELD(counts), FIELD(count_count), FIELD(anchor),
    {0}};
// clang-format on
#undef STRUCT

static bool read_places(PyObject *list, besra_record *record, PyObject *alive) {
    record->place_count = (size_t)PyList_Size(list);
    besra_place *places = allocate_in(alive, record->place_count, sizeof *places);
    if (!places) return false;
    record->places = places;
    for (size_t i = 0; i < record->place_count; i++) {
        PyObject *points;
        if (!PyArg_ParseTuple(PyList_GetItem(list, (Py_ssize_t)i), "yS", &places[i].name, &points))
            return false;
        places[i].points = (const float *)PyBytes_AsString(points);
        places[i].point_count = (size_t)PyBytes_Size(points) / (2 * sizeof(float));
    }
    return true;
}

static bool read_own(PyObject *parts, besra_record *record, PyObject **second, PyObject *alive) {
    PyObject *boxes, *scores, *class_ids, *given, *places;
    if (!PyArg_ParseTuple(parts, "OOOO!O!O", &boxes, &scores, &class_ids, &PyDict_Type, &given,
                          &PyList_Type, &places, second))
        return false;
    *record = (besra_record){.struct_size = sizeof *record};
    PyObject *detections = keep_in(alive, detections_of(boxes, scores, class_ids, &record->count));
    if (!detections) return false;
    record->detections = (const besra_detection *)PyByteArray_AsString(detections);
    return fields_write(record_fields, given, record, alive) && read_places(places, record, alive);
}

bool read_record(PyObject *parts, besra_record *record, PyObject *alive) {
    PyObject *list, *third;
    if (!read_own(parts, record, &list, alive)) return false;
    if (list == Py_None) return true;
    besra_record *second = allocate_in(alive, record->count, sizeof *second);
    record->second = second;
    for (Py_ssize_t i = 0; second && i < (Py_ssize_t)record->count; i++)
        if (!read_own(PyList_GetItem(list, i), &second[i], &third, alive)) return false;
    return second != NULL;
}
