/* From an array and a call's options to a besra_frame, without a copy. */
#ifndef PYTHON_FRAMES_H
#define PYTHON_FRAMES_H

#include "arrays.h"

typedef enum {
    FRAME_FAILED, /* An option is wrong, and an exception is set. */
    FRAME_READY,
    FRAME_NOT_IN_PLACE /* The array or an option needs work that _pictures.py does. */
} frame_outcome;

/* The options are NULL, or a dict of pixels, conf, iou, region and orientation. */
frame_outcome frame_over(const byte_array *array, PyObject *options, besra_frame *frame);
/* The frame in the bytes that `frame_of` gave to Python. */
bool read_frame(PyObject *bytes, besra_frame *frame);

#endif
