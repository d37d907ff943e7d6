/* The element's properties, from one table. */
#ifndef GSTREAMER_PROPERTIES_H
#define GSTREAMER_PROPERTIES_H

#include <gst/gst.h>

#include "gstreamer/detector.h"

typedef struct {
    element_setup setup;
    element_controls controls;
} element_properties;

/* GObject sets each to its default when an element is constructed. */
void element_properties_install(GObjectClass *class);
void element_properties_set(element_properties *properties, guint id, const GValue *value);
void element_properties_get(const element_properties *properties, guint id, GValue *value);
/* With strings of its own. */
element_properties element_properties_copy(const element_properties *properties);
void element_properties_clear(element_properties *properties);

#endif
