#include "fields.h"

#include "arrays.h"

static bool is_word(PyObject *object, const char *word) {
    return PyUnicode_Check(object) && PyUnicode_CompareWithASCIIString(object, word) == 0;
}

/* Appends a name to a message's list. */
static void list_name(char *list, size_t size, const char *name) {
    size_t length = strlen(list);
    snprintf(list + length, size - length, "%s'%s'", length ? ", " : "", name);
}

PyObject *keep_in(PyObject *alive, PyObject *object) {
    bool is_kept = object && PyList_Append(alive, object) == 0;
    Py_XDECREF(object);
    return is_kept ? object : NULL;
}

void *allocate_in(PyObject *alive, size_t count, size_t size) {
    PyObject *bytes =
        keep_in(alive, PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)(count * size)));
    return bytes ? memset(PyByteArray_AsString(bytes), 0, count * size) : NULL;
}

bool read_choice(const char *name, PyObject *word, const choice *choices, int32_t *value) {
    for (const choice *one = choices; one->name; one++) {
        if (!is_word(word, one->name)) continue;
        *value = one->value;
        return true;
    }
    char names[256] = "";
    for (const choice *one = choices; one->name; one++) list_name(names, sizeof names, one->name);
    return refuse("%s is %R; expected one of %s", name, word, names);
}

bool read_integer(const char *name, PyObject *number, int64_t least, int64_t most, int64_t *value) {
    PyObject *index = PyNumber_Index(number);
    *value = index ? PyLong_AsLongLong(index) : 0;
    Py_XDECREF(index);
    if (!PyErr_Occurred() && *value >= least && *value <= most) return true;
    return refuse("%s is %R; expected a whole number from %lld to %lld", name, number,
                  (long long)least, (long long)most);
}

static bool read_real(const char *name, PyObject *number, double *value) {
    *value = PyFloat_AsDouble(number);
    return !PyErr_Occurred() || refuse("%s is %R; expected a number", name, number);
}

static bool read_text(PyObject *text, const char **characters, PyObject *alive) {
    PyObject *encoded;
    if (!encode_path(text, &encoded) || (encoded && !keep_in(alive, encoded))) return false;
    *characters = characters_of(encoded);
    return true;
}

bool read_texts(PyObject *list, const char *const **texts, PyObject *alive) {
    Py_ssize_t count = PyList_Size(list);
    if (count < 0) return false;
    Py_ssize_t size = count * (Py_ssize_t)sizeof(char *);
    PyObject *memory = keep_in(alive, PyByteArray_FromStringAndSize(NULL, size));
    if (!memory) return false;
    const char **pointers = (const char **)PyByteArray_AsString(memory);
    *texts = pointers;
    for (Py_ssize_t i = 0; i < count; i++)
        if (!read_text(PyList_GetItem(list, i), &pointers[i], alive)) return false;
    return true;
}

static bool read_floats(const field *member, PyObject *sequence, float *floats) {
    for (size_t i = 0; i < member->size / sizeof *floats; i++) {
        PyObject *item = PySequence_GetItem(sequence, (Py_ssize_t)i);
        double real;
        bool is_read = item && read_real(member->name, item, &real);
        Py_XDECREF(item);
        if (!is_read) return false;
        floats[i] = (float)real;
    }
    return true;
}

static bool read_pointer(PyObject *value, void **pointer) {
    besra_output span = {0};
    if (PyLong_Check(value))
        span.data = PyLong_AsVoidPtr(value);
    else if (PyBytes_Check(value))
        span.data = PyBytes_AsString(value);
    else
        read_span(value, &span);
    *pointer = span.data;
    return !PyErr_Occurred();
}

static bool write_field(const field *member, PyObject *value, void *at, PyObject *alive) {
    int64_t integer;
    double real;
    switch (member->kind) {
    case FIELD_U32:
        if (!read_integer(member->name, value, 0, UINT32_MAX, &integer)) return false;
        *(uint32_t *)at = (uint32_t)integer;
        return true;
    case FIELD_I32:
        if (member->choices) return read_choice(member->name, value, member->choices, at);
        if (!read_integer(member->name, value, INT32_MIN, INT32_MAX, &integer)) return false;
        *(int32_t *)at = (int32_t)integer;
        return true;
    case FIELD_U64: return read_integer(member->name, value, 0, INT64_MAX, at);
    case FIELD_FLOAT:
        if (!read_real(member->name, value, &real)) return false;
        *(float *)at = (float)real;
        return true;
    case FIELD_DOUBLE: return read_real(member->name, value, at);
    case FIELD_FLOATS: return read_floats(member, value, at);
    case FIELD_TEXT: return read_text(value, at, alive);
    case FIELD_TEXTS: return read_texts(value, at, alive);
    case FIELD_POINTER: return read_pointer(value, at);
    case FIELD_SPAN: return read_span(value, at);
    case FIELD_GRID: {
        besra_grid *grid = at;
        return PyArg_ParseTuple(value, "II", &grid->width, &grid->height);
    }
    default: return refuse("%s cannot be set", member->name);
    }
}

static bool refuse_unknown(const field *fields, PyObject *key) {
    char names[1024] = "";
    for (const field *one = fields; one->name; one++) list_name(names, sizeof names, one->name);
    return refuse("there is no option %S; expected one of %s", key, names);
}

bool fields_write(const field *fields, PyObject *dict, void *target, PyObject *alive) {
    PyObject *key, *value;
    for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, &value);) {
        const field *member = fields;
        while (member->name && !is_word(key, member->name)) member++;
        if (!member->name) return refuse_unknown(fields, key);
        if (value != Py_None && !write_field(member, value, (char *)target + member->offset, alive))
            return false;
    }
    return true;
}

static PyObject *value_of(const field *member, const void *at) {
    switch (member->kind) {
    case FIELD_U32: return PyLong_FromUnsignedLong(*(const uint32_t *)at);
    case FIELD_I32:
        if (member->choices) return text_of(name_of(member->choices, *(const int32_t *)at));
        return PyLong_FromLong(*(const int32_t *)at);
    case FIELD_U64: return PyLong_FromUnsignedLongLong(*(const uint64_t *)at);
    case FIELD_FLOAT: return PyFloat_FromDouble(*(const float *)at);
    case FIELD_DOUBLE: return PyFloat_FromDouble(*(const double *)at);
    case FIELD_CHARACTERS: return text_of(at);
    case FIELD_TEXT: return path_of(*(const char *const *)at);
    default: return PyErr_Format(PyExc_TypeError, "%s cannot be read", member->name);
    }
}

PyObject *fields_read(const field *fields, const void *source) {
    PyObject *dict = PyDict_New();
    for (const field *member = fields; dict && member->name; member++) {
        PyObject *value = value_of(member, (const char *)source + member->offset);
        if (!value || PyDict_SetItemString(dict, member->name, value) < 0) Py_CLEAR(dict);
        Py_XDECREF(value);
    }
    return dict;
}
