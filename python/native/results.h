/* From one frame of besra_results to a besra.Result. */
#ifndef PYTHON_RESULTS_H
#define PYTHON_RESULTS_H

#include "native.h"

#include <besra/kit/pipeline.h>

/* Result's base class. */
extern PyType_Spec detections_type;

/* Names the class that result_new makes. */
void results_use_class(PyObject *result_class);
PyObject *result_new(const besra_results *results, size_t frame, uint32_t width, uint32_t height);
/* The same, with the frame's upright size. */
PyObject *result_of_frame(const besra_results *results, size_t index, const besra_frame *frame);
/* With its tracker's state. A video's end gives a result that is_end if there are lines or zones,
 * and otherwise None. */
PyObject *result_of_item(const besra_item *item);
/* Copies the tracker's tracks, events, counts and places. The tracker may be NULL. */
bool result_set_tracker(PyObject *result, const besra_tracker *tracker);
/* Adds what it was detected in, with which options (or NULL), and by which model. */
void result_set_origin(PyObject *result, PyObject *picture, PyObject *options, PyObject *model);
/* The other way: a bytearray of besra_detection, from dense boxes, scores and class ids. */
PyObject *detections_of(PyObject *boxes, PyObject *scores, PyObject *class_ids, size_t *count);

#endif
