#include "formats/datasets/xml_writer.h"

#include <math.h>

#include "formats/labels/xml.h"

#ifdef KIT_HAS_XML

#define XML_CALLS(X)                                                                               \
    X(xmlFreeTextWriter)                                                                           \
    X(xmlInitParser)                                                                               \
    X(xmlNewTextWriter)                                                                            \
    X(xmlOutputBufferClose)                                                                        \
    X(xmlOutputBufferCreateIO)                                                                     \
    X(xmlTextWriterEndDocument)                                                                    \
    X(xmlTextWriterEndElement)                                                                     \
    X(xmlTextWriterFlush)                                                                          \
    X(xmlTextWriterSetIndent)                                                                      \
    X(xmlTextWriterStartElement)                                                                   \
    X(xmlTextWriterWriteAttribute)                                                                 \
    X(xmlTextWriterWriteElement)
KIT_LIBRARY(library, XML_CALLS, KIT_XML_FILE, "libxml2")

/* Nothing more is written after a failure, so a missing writer is never used. */
#define WRITE(xml, function, ...)                                                                  \
    ((xml)->has_failed = (xml)->has_failed || library.function((xml)->writer, ##__VA_ARGS__) < 0)

besra_status kit_xml_load(besra_error *error) {
    BESRA_TRY(load_library(error));
    library.xmlInitParser();
    return BESRA_OK;
}

/* The stream keeps its own errors. libxml2 would print them. */
static int write_to_stream(void *out, const char *bytes, int size) {
    fwrite(bytes, 1, (size_t)size, out);
    return size;
}

static void *create_writer(FILE *out) {
    xmlOutputBuffer *buffer = library.xmlOutputBufferCreateIO(write_to_stream, NULL, out, NULL);
    xmlTextWriter *writer = buffer ? library.xmlNewTextWriter(buffer) : NULL;
    if (buffer && !writer) library.xmlOutputBufferClose(buffer);
    return writer;
}

static void destroy_writer(void *writer) { library.xmlFreeTextWriter(writer); }

#else

#define WRITE(xml, ...) ((xml)->has_failed = true)
#pragma GCC diagnostic ignored "-Wunused-parameter"

besra_status kit_xml_load(besra_error *error) { return KIT_XML_ABSENT(error); }
static void *create_writer(FILE *out) { return NULL; }
static void destroy_writer(void *writer) {}

#endif

typedef struct {
    char text[32];
} number_text;

/* To a hundredth, and an integer without a point. */
static number_text text_of(double number) {
    number_text result;
    snprintf(result.text, sizeof result.text, "%.15g", round(number * 100) / 100);
    return result;
}

kit_xml kit_xml_begin(FILE *out, const char *name) {
    kit_xml xml = {.writer = create_writer(out)};
    xml.has_failed = !xml.writer;
    WRITE(&xml, xmlTextWriterSetIndent, true);
    kit_xml_open(&xml, name);
    return xml;
}

bool kit_xml_end(kit_xml *xml) {
    WRITE(xml, xmlTextWriterEndDocument);
    destroy_writer(xml->writer);
    return !xml->has_failed;
}

void kit_xml_open(kit_xml *xml, const char *name) {
    WRITE(xml, xmlTextWriterStartElement, BAD_CAST name);
}

void kit_xml_close(kit_xml *xml) { WRITE(xml, xmlTextWriterEndElement); }

void kit_xml_attribute(kit_xml *xml, const char *name, const char *text) {
    WRITE(xml, xmlTextWriterWriteAttribute, BAD_CAST name, BAD_CAST text);
}

void kit_xml_number_attribute(kit_xml *xml, const char *name, double number) {
    kit_xml_attribute(xml, name, text_of(number).text);
}

void kit_xml_element(kit_xml *xml, const char *name, const char *text) {
    WRITE(xml, xmlTextWriterWriteElement, BAD_CAST name, BAD_CAST text);
}

void kit_xml_number_element(kit_xml *xml, const char *name, double number) {
    kit_xml_element(xml, name, text_of(number).text);
}

void kit_xml_flush(kit_xml *xml) { WRITE(xml, xmlTextWriterFlush); }
