#include "frames.h"

#include <float.h>

#include "fields.h"

/* What `pixels` may say. With an x, a fourth channel is padding. NV12 adds a besra_yuv. */
enum { ORDER_RGB, ORDER_BGR, ORDER_RGBX, ORDER_BGRX, ORDER_NV12 };
static const choice order_choices[] = {
    {"rgb", ORDER_RGB},
    {"bgr", ORDER_BGR},
    {"rgbx", ORDER_RGBX},
    {"bgrx", ORDER_BGRX},
    {"nv12", ORDER_NV12 + BESRA_YUV_BT601},
    {"nv12-bt601", ORDER_NV12 + BESRA_YUV_BT601},
    {"nv12-bt709", ORDER_NV12 + BESRA_YUV_BT709},
    {"nv12-bt601-full", ORDER_NV12 + BESRA_YUV_BT601_FULL},
    {"nv12-bt709-full", ORDER_NV12 + BESRA_YUV_BT709_FULL},
    {0},
};

enum { LAST_ORIENTATION = 8, REGION_NUMBERS = 4 };

static bool read_threshold(const char *name, PyObject *value, float *threshold) {
    double real = PyFloat_AsDouble(value);
    if (!(real >= 0 && real <= 1))
        return refuse("%s is %R; expected a number from 0 to 1", name, value);
    *threshold = real < FLT_MIN ? FLT_MIN : (float)real; /* To a frame, 0 means the engine's. */
    return true;
}

static bool read_region(PyObject *value, besra_frame *frame) {
    if (PySequence_Size(value) != REGION_NUMBERS)
        return refuse("region is %R; expected x1, y1, x2, y2 in whole pixels", value);
    int64_t corners[REGION_NUMBERS];
    for (int i = 0; i < REGION_NUMBERS; i++) {
        PyObject *item = PySequence_GetItem(value, i);
        bool is_read =
            item && read_integer("a corner of region", item, INT32_MIN, INT32_MAX, &corners[i]);
        Py_XDECREF(item);
        if (!is_read) return false;
    }
    if (corners[2] <= corners[0] || corners[3] <= corners[1])
        return refuse("region is %R, which is empty; expected x1, y1, x2, y2", value);
    frame->region_x = (int32_t)corners[0];
    frame->region_y = (int32_t)corners[1];
    frame->region_width = (uint32_t)(corners[2] - corners[0]);
    frame->region_height = (uint32_t)(corners[3] - corners[1]);
    return true;
}

static bool read_orientation(PyObject *value, besra_frame *frame) {
    int64_t orientation;
    if (!read_integer("orientation", value, 1, LAST_ORIENTATION, &orientation)) return false;
    frame->orientation = (uint32_t)orientation;
    return true;
}

static frame_outcome read_option(PyObject *key, PyObject *value, int32_t *order,
                                 besra_frame *frame) {
    bool is_given = value != Py_None;
    bool is_read;
    if (PyUnicode_CompareWithASCIIString(key, "pixels") == 0)
        is_read = read_choice("pixels", value, order_choices, order);
    else if (PyUnicode_CompareWithASCIIString(key, "conf") == 0)
        is_read = !is_given || read_threshold("conf", value, &frame->score_threshold);
    else if (PyUnicode_CompareWithASCIIString(key, "iou") == 0)
        is_read = !is_given || read_threshold("iou", value, &frame->iou_threshold);
    else if (PyUnicode_CompareWithASCIIString(key, "region") == 0)
        is_read = !is_given || read_region(value, frame);
    else if (PyUnicode_CompareWithASCIIString(key, "orientation") == 0)
        is_read = !is_given || read_orientation(value, frame);
    else
        return FRAME_NOT_IN_PLACE;
    return is_read ? FRAME_READY : FRAME_FAILED;
}

/* False for a fourth channel that may be alpha. */
static bool find_format(int32_t order, int64_t channels, besra_pixel_format *format) {
    bool is_bgr = order == ORDER_BGR || order == ORDER_BGRX;
    if (channels == 1)
        *format = BESRA_PIXELS_GREY;
    else if (channels == 3)
        *format = is_bgr ? BESRA_PIXELS_BGR : BESRA_PIXELS_RGB;
    else if (channels == 4 && order >= ORDER_RGBX)
        *format = is_bgr ? BESRA_PIXELS_BGRA : BESRA_PIXELS_RGBA;
    else
        return false;
    return true;
}

frame_outcome frame_over(const byte_array *array, PyObject *options, besra_frame *frame) {
    *frame = (besra_frame){.struct_size = sizeof *frame, .data = array->data};
    int32_t order = ORDER_RGB;
    PyObject *key, *value;
    for (Py_ssize_t position = 0; options && PyDict_Next(options, &position, &key, &value);) {
        frame_outcome outcome = read_option(key, value, &order, frame);
        if (outcome != FRAME_READY) return outcome;
    }
    if (array->rank < 2) return FRAME_NOT_IN_PLACE;

    int64_t height = array->shape[0], width = array->shape[1];
    int64_t channels = array->rank == PICTURE_RANK ? array->shape[2] : 1;
    int64_t row_size = width * channels;
    /* The stride of an axis of length 1 may be anything. */
    int64_t stride = height > 1 ? array->strides[0] : row_size;
    bool has_gaps =
        (width > 1 && array->strides[1] != channels) || (channels > 1 && array->strides[2] != 1);
    if (has_gaps || stride < row_size || height < 1 || width < 1) return FRAME_NOT_IN_PLACE;
    if (height > UINT32_MAX || width > UINT32_MAX) return FRAME_NOT_IN_PLACE;
    frame->width = (uint32_t)width;
    frame->height = (uint32_t)height;
    frame->stride = (size_t)stride;
    frame->size = (size_t)((height - 1) * stride + row_size);
    if (order < ORDER_NV12)
        return find_format(order, channels, &frame->format) ? FRAME_READY : FRAME_NOT_IN_PLACE;

    if (channels != 1 || height % 3 || width % 2) return FRAME_NOT_IN_PLACE;
    frame->format = BESRA_PIXELS_NV12;
    frame->yuv = order - ORDER_NV12;
    frame->height = frame->height / 3 * 2;
    frame->chroma_stride = frame->stride;
    return FRAME_READY;
}

bool read_frame(PyObject *bytes, besra_frame *frame) {
    if (PyBytes_Size(bytes) != sizeof *frame) return refuse("expected a frame");
    memcpy(frame, PyBytes_AsString(bytes), sizeof *frame);
    return true;
}
