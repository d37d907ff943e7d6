#include "import/tensorflow/text.h"

/* In the order of their numbers. The others are as good as invalid here. */
static const char data_types[] =
    "DT_INVALID|DT_FLOAT|DT_DOUBLE|DT_INT32|DT_UINT8|DT_INT16|DT_INT8|DT_STRING|DT_COMPLEX64|"
    "DT_INT64|DT_BOOL|DT_QINT8|DT_QUINT8|DT_QINT32|DT_BFLOAT16|DT_QINT16|DT_QUINT16|DT_UINT16|"
    "DT_COMPLEX128|DT_HALF";

static const besra_text_field axis_fields[] = {
    {"size", 1, BESRA_TEXT_INTEGER}, {"name", 0, BESRA_TEXT_SKIPPED}, {0}};
static const besra_text_field shape_fields[] = {
    {"dim", 2, BESRA_TEXT_MESSAGE, axis_fields}, {"unknown_rank", 3, BESRA_TEXT_INTEGER}, {0}};
static const besra_text_field tensor_fields[] = {
    {"dtype", 1, BESRA_TEXT_ENUM, .choices = data_types},
    {"tensor_shape", 2, BESRA_TEXT_MESSAGE, shape_fields},
    {"version_number", 0, BESRA_TEXT_SKIPPED},
    {"tensor_content", 4, BESRA_TEXT_STRING},
    {"float_val", 5, BESRA_TEXT_FLOAT},
    {"double_val", 6, BESRA_TEXT_DOUBLE},
    {"int_val", 7, BESRA_TEXT_INTEGER},
    {"string_val", 0, BESRA_TEXT_SKIPPED},
    {"int64_val", 10, BESRA_TEXT_INTEGER},
    {"bool_val", 11, BESRA_TEXT_INTEGER},
    {"half_val", 13, BESRA_TEXT_INTEGER},
    {0}};
/* A list has the same fields as a value. */
static const besra_text_field value_fields[] = {{"list", 1, BESRA_TEXT_MESSAGE, value_fields},
                                                {"s", 2, BESRA_TEXT_STRING},
                                                {"i", 3, BESRA_TEXT_INTEGER},
                                                {"f", 4, BESRA_TEXT_FLOAT},
                                                {"b", 5, BESRA_TEXT_INTEGER},
                                                {"type", 6, BESRA_TEXT_ENUM, .choices = data_types},
                                                {"shape", 7, BESRA_TEXT_MESSAGE, shape_fields},
                                                {"tensor", 8, BESRA_TEXT_MESSAGE, tensor_fields},
                                                {"func", 0, BESRA_TEXT_SKIPPED},
                                                {0}};
static const besra_text_field entry_fields[] = {
    {"key", 1, BESRA_TEXT_STRING}, {"value", 2, BESRA_TEXT_MESSAGE, value_fields}, {0}};
static const besra_text_field node_fields[] = {{"name", 1, BESRA_TEXT_STRING},
                                               {"op", 2, BESRA_TEXT_STRING},
                                               {"input", 3, BESRA_TEXT_STRING},
                                               {"device", 0, BESRA_TEXT_SKIPPED},
                                               {"attr", 5, BESRA_TEXT_MESSAGE, entry_fields},
                                               {"experimental_debug_info", 0, BESRA_TEXT_SKIPPED},
                                               {"experimental_type", 0, BESRA_TEXT_SKIPPED},
                                               {0}};
const besra_text_field tf_graph_def_fields[] = {
    {"node", 1, BESRA_TEXT_MESSAGE, node_fields}, {"library", 0, BESRA_TEXT_SKIPPED},
    {"version", 0, BESRA_TEXT_SKIPPED},           {"versions", 0, BESRA_TEXT_SKIPPED},
    {"debug_info", 0, BESRA_TEXT_SKIPPED},        {0}};
