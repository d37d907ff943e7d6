/* libxml2, which is loaded on first use. Without KIT_HAS_XML, only the refusal is here. */
#ifndef KIT_FORMATS_LABELS_XML_H
#define KIT_FORMATS_LABELS_XML_H

#include "base/library.h"

#ifdef KIT_HAS_XML
#include <libxml/parser.h>
#include <libxml/xmlwriter.h>

#if LIBXML_VERSION >= 21400
#define KIT_XML_FILE "libxml2.so.16"
#else
#define KIT_XML_FILE "libxml2.so.2"
#endif
#endif

#define KIT_XML_ABSENT(error)                                                                      \
    BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,                                                       \
               "this build cannot read or write XML; install libxml2-dev, and build again")

#endif
