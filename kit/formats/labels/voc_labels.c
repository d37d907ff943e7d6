/* Pascal VOC's XML, as its development kit reads it. */
#include <limits.h>

#include "base/array.h"
#include "base/observer.h"
#include "base/portable.h"
#include "base/text.h"
#include "formats/labels/categories.h"
#include "formats/labels/readers.h"
#include "formats/labels/xml.h"

#ifdef KIT_HAS_XML

#define XML_CALLS(X)                                                                               \
    X(xmlCtxtGetLastError)                                                                         \
    X(xmlCtxtReadMemory)                                                                           \
    X(xmlDocGetRootElement)                                                                        \
    X(xmlFreeDoc)                                                                                  \
    X(xmlFreeParserCtxt)                                                                           \
    X(xmlInitParser)                                                                               \
    X(xmlNewParserCtxt)
KIT_LIBRARY(xml, XML_CALLS, KIT_XML_FILE, "libxml2")

/* Without XML_PARSE_NOENT and XML_PARSE_DTDLOAD, no entity is replaced and no other file is read.
 */
enum {
    PARSE_OPTIONS = XML_PARSE_NONET | XML_PARSE_NOCDATA | XML_PARSE_NOERROR | XML_PARSE_NOWARNING
};

typedef struct {
    kit_dataset *dataset;
    uint32_t image;
    const char *path;
    besra_region scratch;
    besra_error *error;
} voc_reader;

static bool is_element(const xmlNode *node, const char *name) {
    return node->type == XML_ELEMENT_NODE && strcmp((const char *)node->name, name) == 0;
}

static const xmlNode *child_of(const xmlNode *parent, const char *name) {
    for (const xmlNode *node = parent ? parent->children : NULL; node; node = node->next)
        if (is_element(node, name)) return node;
    return NULL;
}

/* Trimmed, and without its comments. Empty if there is no such child. */
static char *text_of(voc_reader *r, const xmlNode *parent, const char *name) {
    const xmlNode *element = child_of(parent, name);
    const xmlNode *first = element ? element->children : NULL;
    size_t length = 0;
    for (const xmlNode *node = first; node; node = node->next)
        if (node->type == XML_TEXT_NODE) length += strlen((const char *)node->content);
    char *text = BESRA_NEW(&r->scratch, char, length + 1), *end = text;
    for (const xmlNode *node = first; text && node; node = node->next)
        if (node->type == XML_TEXT_NODE) end = stpcpy(end, (const char *)node->content);
    for (char *at = text; at && (at = strpbrk(at, "\r\n"));) *at = ' ';
    return text ? besra_text_trim(text) : NULL;
}

static besra_status refuse(const voc_reader *r, const xmlNode *node, const char *name,
                           const char *found, const char *expected) {
    return BESRA_FAIL(r->error, BESRA_ERR_MALFORMED, "%s line %u: <%s> has \"%.60s\"; expected %s",
                      r->path, node->line, name, found, expected);
}

/* One that is not required is 0 if it is missing. */
static besra_status read_number(voc_reader *r, const xmlNode *parent, const char *name,
                                bool is_required, double *number) {
    const char *text = text_of(r, parent, name);
    if (!text) return BESRA_OUT_OF_MEMORY(r->error);
    *number = 0;
    if (!*text && !is_required) return BESRA_OK;
    const char *end = besra_text_number(text, number);
    return end && !*end ? BESRA_OK : refuse(r, parent, name, text, "a number");
}

static besra_status read_category(voc_reader *r, const xmlNode *object, uint32_t *category) {
    kit_dataset *d = r->dataset;
    const char *name = text_of(r, object, "name");
    if (!name) return BESRA_OUT_OF_MEMORY(r->error);
    size_t latest = d->object_count ? d->objects[d->object_count - 1].category : 0;
    /* People spell a word in several ways, but A and a, or 1 and -1, are different classes. */
    enum { LONGEST_SYMBOL = 2 };
    int32_t known = strlen(name) > LONGEST_SYMBOL ? kit_category_named(d, name, latest)
                                                  : kit_category_spelled(d, name, latest);
    if (!*name) return refuse(r, object, "name", name, "the name of a class");
    *category = known == KIT_NO_CATEGORY ? (uint32_t)d->category_count : (uint32_t)known;
    return known == KIT_NO_CATEGORY ? kit_dataset_add_category(d, name, r->error) : BESRA_OK;
}

/* Returns what is wrong, or NULL. */
static const char *check_corners(const kit_dataset_image *image, const double corners[4]) {
    double left = corners[0], top = corners[1], right = corners[2], bottom = corners[3];
    if (right < left || bottom < top)
        return "ends before it begins; expected xmin up to xmax, and ymin up to ymax";
    if (right <= 1 && bottom <= 1 && (left != floor(left) || right != floor(right)))
        return "lies between 0 and 1, as fractions of the picture would; expected pixels";
    if (image->width && image->height && (left > image->width || top > image->height))
        return "lies outside the picture's <size>; expected pixels within it";
    return NULL;
}

/* Only an object's own box counts, not those of its parts. */
static besra_status read_object(voc_reader *r, const xmlNode *node) {
    static const char *const names[] = {"xmin", "ymin", "xmax", "ymax"};
    const xmlNode *box = child_of(node, "bndbox");
    if (!box) return refuse(r, node, "bndbox", "", "xmin, ymin, xmax and ymax");
    double corners[4], difficult;
    for (int i = 0; i < 4; i++) BESRA_TRY(read_number(r, box, names[i], true, &corners[i]));
    const char *fault = check_corners(&r->dataset->images[r->image], corners);
    if (fault)
        return BESRA_FAIL(r->error, BESRA_ERR_MALFORMED, "%s line %u: a box %s", r->path, box->line,
                          fault);
    BESRA_TRY(read_number(r, node, "difficult", false, &difficult));
    /* VOC counts pixels from 1, and a box includes its last. */
    kit_labelled_box object = {.image = r->image,
                               .box = {corners[0] - 1, corners[1] - 1, corners[2] - corners[0] + 1,
                                       corners[3] - corners[1] + 1},
                               .is_difficult = difficult != 0};
    object.area = object.box[2] * object.box[3];
    BESRA_TRY(read_category(r, node, &object.category));
    return KIT_APPEND(r->dataset->objects, r->dataset->object_count, object, r->error);
}

static besra_status read_document(voc_reader *r, const xmlDoc *document) {
    const xmlNode *root = xml.xmlDocGetRootElement(document);
    if (document->intSubset)
        return BESRA_FAIL(r->error, BESRA_ERR_UNSUPPORTED,
                          "%s: has a DOCTYPE, whose entities Besra does not read; remove it",
                          r->path);
    if (!is_element(root, "annotation"))
        return BESRA_FAIL(r->error, BESRA_ERR_MALFORMED,
                          "%s: begins with <%.60s>; expected Pascal VOC's <annotation>", r->path,
                          (const char *)root->name);
    double width, height;
    BESRA_TRY(read_number(r, child_of(root, "size"), "width", false, &width));
    BESRA_TRY(read_number(r, child_of(root, "size"), "height", false, &height));
    r->dataset->images[r->image].width = kit_side_of(width);
    r->dataset->images[r->image].height = kit_side_of(height);
    for (const xmlNode *node = root->children; node; node = node->next)
        if (is_element(node, "object")) BESRA_TRY(read_object(r, node));
    return BESRA_OK;
}

static besra_status parse(voc_reader *r, besra_bytes file) {
    xmlParserCtxt *parser = xml.xmlNewParserCtxt();
    if (!parser) return BESRA_OUT_OF_MEMORY(r->error);
    xmlDoc *document =
        xml.xmlCtxtReadMemory(parser, file.size ? (const char *)file.data : "",
                              (int)BESRA_MIN(file.size, INT_MAX), NULL, NULL, PARSE_OPTIONS);
    besra_status status;
    if (document) {
        status = read_document(r, document);
    } else {
        const xmlError *why = xml.xmlCtxtGetLastError(parser);
        const char *message = why && why->message ? why->message : "it is empty";
        status = BESRA_FAIL(r->error, BESRA_ERR_MALFORMED, "%s line %d: is not valid XML (%.*s)",
                            r->path, why ? why->line : 1, (int)strcspn(message, "\n"), message);
    }
    xml.xmlFreeDoc(document);
    xml.xmlFreeParserCtxt(parser);
    return status;
}

besra_status kit_read_voc_labels(kit_dataset *d, const besra_observer *observer,
                                 besra_error *error) {
    BESRA_TRY(load_xml(error));
    xml.xmlInitParser();
    for (uint32_t i = 0; i < d->image_count; i++) {
        BESRA_TRY(kit_check_cancelled(observer, error));
        voc_reader r = {.dataset = d, .image = i, .path = d->images[i].label_path, .error = error};
        if (!r.path) continue;
        besra_bytes file;
        BESRA_TRY(besra_file_load(r.path, &file, error));
        besra_status status = parse(&r, file);
        besra_file_unload(&file);
        besra_region_free(&r.scratch);
        BESRA_TRY(status);
    }
    return BESRA_OK;
}

#else

besra_status kit_read_voc_labels(kit_dataset *d, const besra_observer *observer,
                                 besra_error *error) {
    (void)d;
    (void)observer;
    return KIT_XML_ABSENT(error);
}

#endif
