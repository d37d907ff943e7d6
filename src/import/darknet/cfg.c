#include "import/darknet/cfg.h"

#include <strings.h>

#include <limits.h>

#include "base/portable.h"

/* Darknet deletes every blank in a line. It has no comments after a value, but people write them.
 */
static void squeeze(char *line) {
    char *to = line;
    for (const char *from = line; *from && *from != '#' && *from != ';'; from++) {
        if (strncmp(from, "\xc2\xa0", 2) == 0)
            from++;
        else if (*from != ' ' && *from != '\t')
            *to++ = *from;
    }
    *to = 0;
}

static size_t count_of(const char *text, char wanted) {
    size_t count = 0;
    for (; *text; text++) count += *text == wanted;
    return count;
}

besra_status besra_cfg_parse(besra_region *region, besra_bytes file, const char *name,
                             besra_cfg *cfg, besra_error *error) {
    char *text, *line;
    BESRA_TRY(besra_text_decode(region, file, name, &text, error));
    size_t brackets = count_of(text, '[');
    besra_cfg_entry *entries = BESRA_NEW(region, besra_cfg_entry, count_of(text, '='));
    *cfg = (besra_cfg){
        BESRA_NEW(region, besra_cfg_section, BESRA_MIN(brackets, BESRA_CFG_MAX_SECTIONS)), 0};
    if (!entries || !cfg->sections) return BESRA_OUT_OF_MEMORY(error);

    for (int number = 1; (line = besra_text_next_line(&text)); number++) {
        squeeze(line);
        size_t length = strlen(line);
        char *equals = strchr(line, '=');
        if (length == 0) continue;
        if (line[0] == '[' && line[length - 1] == ']') {
            if (cfg->section_count == BESRA_CFG_MAX_SECTIONS)
                return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                                  "%s line %d: over the limit of %d sections", name, number,
                                  BESRA_CFG_MAX_SECTIONS);
            line[length - 1] = 0;
            cfg->sections[cfg->section_count++] = (besra_cfg_section){line + 1, number, entries, 0};
        } else if (equals && line[0] != '[' && cfg->section_count > 0) {
            *equals = 0;
            *entries++ = (besra_cfg_entry){line, equals + 1, number};
            cfg->sections[cfg->section_count - 1].entry_count++;
        } else {
            return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                              "%s line %d: found `%.60s`; expected %s. Put # in front of a comment",
                              name, number, line,
                              cfg->section_count ? "[section] or key=value"
                                                 : "[net], with which a Darknet cfg begins");
        }
    }
    return BESRA_OK;
}

const besra_cfg_entry *besra_cfg_find(const besra_cfg_section *section, const char *key) {
    for (int i = 0; i < section->entry_count; i++)
        if (*section->entries[i].value && strcmp(section->entries[i].key, key) == 0)
            return &section->entries[i];
    return NULL;
}

const char *besra_cfg_string(const besra_cfg_section *section, const char *key,
                             const char *fallback) {
    const besra_cfg_entry *entry = besra_cfg_find(section, key);
    return entry ? entry->value : fallback;
}

static besra_status not_a_number(const besra_cfg_entry *entry, const char *expected,
                                 besra_error *error) {
    return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "%s=%.200s on line %d; expected %s", entry->key,
                      entry->value, entry->line, expected);
}

/* Darknet reads as much of a number as it can, so `1,05` silently becomes 1. That is refused. */
static besra_status read_number(const besra_cfg_entry *entry, double *out, besra_error *error) {
    const char *end = besra_text_number(entry->value, out);
    if (!end || fabs(*out) > 1e38 || strpbrk(end, "0123456789"))
        return not_a_number(entry, "one number, with a point before any fraction", error);
    return BESRA_OK;
}

besra_status besra_cfg_float(const besra_cfg_section *section, const char *key, float fallback,
                             float *out, besra_error *error) {
    const besra_cfg_entry *entry = besra_cfg_find(section, key);
    double value = fallback;
    if (entry) BESRA_TRY(read_number(entry, &value, error));
    *out = (float)value;
    return BESRA_OK;
}

besra_status besra_cfg_int(const besra_cfg_section *section, const char *key, int fallback,
                           int least, int most, int *out, besra_error *error) {
    const besra_cfg_entry *entry = besra_cfg_find(section, key);
    double value = fallback;
    if (entry) BESRA_TRY(read_number(entry, &value, error));
    value = trunc(value);
    if (value >= least && value <= most) {
        *out = (int)value;
        return BESRA_OK;
    }
    for (int i = 0; !entry && i < section->entry_count; i++)
        if (strcmp(section->entries[i].key, key) != 0 &&
            strcasecmp(section->entries[i].key, key) == 0)
            return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                              "has `%s` on line %d; expected `%s`, since keys are in lower case",
                              section->entries[i].key, section->entries[i].line, key);
    if (!entry)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "has no %s; expected one from %d to %d", key,
                          least, most);
    return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                      "%s=%.40s on line %d; expected a number from %d to the limit of %d", key,
                      entry->value, entry->line, least, most);
}

besra_status besra_cfg_flag(const besra_cfg_section *section, const char *key, bool *out,
                            besra_error *error) {
    int value;
    BESRA_TRY(besra_cfg_int(section, key, 0, INT_MIN, INT_MAX, &value, error));
    *out = value != 0;
    return BESRA_OK;
}

besra_status besra_cfg_list(const besra_cfg_section *section, const char *key, besra_region *region,
                            double **out, int *count, besra_error *error) {
    const besra_cfg_entry *entry = besra_cfg_find(section, key);
    *count = 0;
    *out = BESRA_NEW(region, double, entry ? count_of(entry->value, ',') + 1 : 0);
    if (!*out) return BESRA_OUT_OF_MEMORY(error);
    for (const char *at = entry ? entry->value : ""; *at; at += *at == ',') {
        double *value = &(*out)[(*count)++];
        at = besra_text_number(at, value);
        if (!at || (*at && *at != ',') || fabs(*value) > 1e9 || *count > BESRA_CFG_MAX_SECTIONS)
            return not_a_number(entry, "numbers between commas, within the limit of 4096", error);
    }
    return BESRA_OK;
}
