/* The handles and tables that more than one file uses. */
#ifndef PYTHON_HANDLES_H
#define PYTHON_HANDLES_H

#include "fields.h"

#include <besra/kit/pipeline.h>

/* What an engine's handle holds. Python lets one thread at a time use it. */
typedef struct {
    besra_engine *engine;
    besra_results *results;
    PyObject *notes; /* A list whose one item is the engine's present selection, or None. */
} engine_state;

extern const handle_kind model_kind, engine_kind, sources_kind;

/* Gives an engine the selection, a dict of besra_detect_options, unless it has that one. */
bool engine_select(engine_state *state, PyObject *selection);
/* The item that a pipeline's handle last gave. */
const besra_item *pipeline_item(PyObject *handle);
/* The converter for "O&": an observer's handle as a const besra_observer *. None gives NULL. */
int read_observer(PyObject *handle, void *observer);

#endif
