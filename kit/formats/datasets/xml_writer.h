/* Writes XML as a stream, through libxml2. A failure shows at the end. */
#ifndef KIT_FORMATS_DATASETS_XML_WRITER_H
#define KIT_FORMATS_DATASETS_XML_WRITER_H

#include <besra/besra.h>
#include <stdbool.h>
#include <stdio.h>

typedef struct {
    void *writer;
    bool has_failed;
} kit_xml;

/* This must succeed before the rest are used. */
besra_status kit_xml_load(besra_error *error);

/* Opens one element, which the rest fill. Text must be UTF-8 without control characters. */
kit_xml kit_xml_begin(FILE *out, const char *name);
/* Closes all that is open. */
bool kit_xml_end(kit_xml *xml);

void kit_xml_open(kit_xml *xml, const char *name);
void kit_xml_close(kit_xml *xml);
/* Of the element that was just opened. */
void kit_xml_attribute(kit_xml *xml, const char *name, const char *text);
void kit_xml_number_attribute(kit_xml *xml, const char *name, double number);
/* A whole element. */
void kit_xml_element(kit_xml *xml, const char *name, const char *text);
void kit_xml_number_element(kit_xml *xml, const char *name, double number);
/* Before anything else writes to the stream. */
void kit_xml_flush(kit_xml *xml);

#endif
