/* From what _record.py gives to a besra_record. */
#ifndef PYTHON_RECORD_H
#define PYTHON_RECORD_H

#include "native.h"

#include <besra/kit/record.h>

/* What the record points to lasts as long as `parts` and `alive`, a list. */
bool read_record(PyObject *parts, besra_record *record, PyObject *alive);

#endif
