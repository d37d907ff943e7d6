/* A tracker's options, for a Tracker and for a stream. */
#ifndef PYTHON_TRACKER_H
#define PYTHON_TRACKER_H

#include "native.h"

#include <besra/track.h>

/* `given` is a dict of the options and a list of each place's name and points, both as bytes. The
 * options last as long as it and `alive`, a list. */
bool read_tracker_options(PyObject *given, besra_tracker_options *options, PyObject *alive);

#endif
