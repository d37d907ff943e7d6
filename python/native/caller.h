/* Detector's base class, which holds its __call__. */
#ifndef PYTHON_CALLER_H
#define PYTHON_CALLER_H

#include "native.h"

extern PyType_Spec caller_type;

#endif
