#include "formats/labels/yaml_file.h"

#include "base/portable.h"
#include "base/text.h"

enum { MAX_DEPTH = 100 };

/* libyaml takes time by the square of the depth. Any other fault is left to the loader. */
static bool is_too_deep(const char *text) {
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser)) return false;
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, strlen(text));
    int depth = 0;
    yaml_event_t event;
    while (depth <= MAX_DEPTH && yaml_parser_parse(&parser, &event) &&
           event.type != YAML_NO_EVENT) {
        depth += event.type == YAML_SEQUENCE_START_EVENT || event.type == YAML_MAPPING_START_EVENT;
        depth -= event.type == YAML_SEQUENCE_END_EVENT || event.type == YAML_MAPPING_END_EVENT;
        yaml_event_delete(&event);
    }
    yaml_parser_delete(&parser);
    return depth > MAX_DEPTH;
}

static besra_status parse(const char *text, kit_yaml *yaml, besra_error *error) {
    if (is_too_deep(text))
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "%s: its values are nested more than %d deep",
                          yaml->path, MAX_DEPTH);
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser)) return BESRA_OUT_OF_MEMORY(error);
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, strlen(text));
    besra_status status = BESRA_OK;
    if (!yaml_parser_load(&parser, &yaml->document))
        status = BESRA_FAIL(error, BESRA_ERR_MALFORMED, "%s line %zu: is not valid YAML (%s)",
                            yaml->path, parser.problem_mark.line + 1,
                            parser.problem ? parser.problem : "out of memory");
    yaml_parser_delete(&parser);
    return status;
}

besra_status kit_yaml_open(const char *path, kit_yaml *yaml, besra_error *error) {
    yaml->path = path;
    besra_region scratch = {0};
    char *text;
    besra_status status = besra_text_read(&scratch, path, &text, error);
    if (status == BESRA_OK) status = parse(text, yaml, error);
    besra_region_free(&scratch);
    return status;
}

void kit_yaml_close(kit_yaml *yaml) { yaml_document_delete(&yaml->document); }

size_t kit_yaml_count(const yaml_node_t *node) {
    if (!node) return 0;
    if (node->type == YAML_MAPPING_NODE)
        return (size_t)(node->data.mapping.pairs.top - node->data.mapping.pairs.start);
    if (node->type == YAML_SEQUENCE_NODE)
        return (size_t)(node->data.sequence.items.top - node->data.sequence.items.start);
    return 1;
}

const yaml_node_t *kit_yaml_item(kit_yaml *yaml, const yaml_node_t *node, size_t index) {
    if (node->type == YAML_MAPPING_NODE)
        return yaml_document_get_node(&yaml->document, node->data.mapping.pairs.start[index].value);
    if (node->type == YAML_SEQUENCE_NODE)
        return yaml_document_get_node(&yaml->document, node->data.sequence.items.start[index]);
    return node;
}

const yaml_node_t *kit_yaml_key(kit_yaml *yaml, const yaml_node_t *node, size_t index) {
    if (node->type != YAML_MAPPING_NODE) return NULL;
    return yaml_document_get_node(&yaml->document, node->data.mapping.pairs.start[index].key);
}

const char *kit_yaml_text(const yaml_node_t *node) {
    return node && node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : NULL;
}

bool kit_yaml_is_null(const yaml_node_t *node) {
    const char *text = kit_yaml_text(node);
    return text && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           (!*text || besra_text_choice(text, "~|null|Null|NULL") >= 0);
}

/* Of two equal keys, PyYAML keeps the later. */
const yaml_node_t *kit_yaml_get(kit_yaml *yaml, const char *key) {
    const yaml_node_t *root = yaml_document_get_root_node(&yaml->document);
    for (size_t i = kit_yaml_count(root); i-- > 0;) {
        const char *found = kit_yaml_text(kit_yaml_key(yaml, root, i));
        if (!found || strcmp(found, key) != 0) continue;
        const yaml_node_t *value = kit_yaml_item(yaml, root, i);
        return kit_yaml_is_null(value) ? NULL : value;
    }
    return NULL;
}

bool kit_yaml_number(const yaml_node_t *node, double *number) {
    const char *text = kit_yaml_text(node);
    const char *end = text ? besra_text_number(text, number) : NULL;
    return end && !*end;
}

bool kit_yaml_integer(const yaml_node_t *node, int least, int most, int *integer) {
    double number;
    if (!kit_yaml_number(node, &number) || number != floor(number)) return false;
    if (number < least || number > most) return false;
    *integer = (int)number;
    return true;
}

besra_status kit_yaml_refuse(const kit_yaml *yaml, const yaml_node_t *node, const char *key,
                             const char *expected, besra_error *error) {
    const char *text = kit_yaml_text(node);
    return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "%s line %zu: %s has \"%.60s\"; expected %s",
                      yaml->path, node->start_mark.line + 1, key, text ? text : "[...]", expected);
}
