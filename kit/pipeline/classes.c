/* Choosing classes by id or by name. */
#include <besra/kit/pipeline.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"

enum { MAX_ID_DIGITS = 9 };

/* A class without a name is shown as "class 7", and may be asked for so. */
static const char UNNAMED_PREFIX[] = "class ";
static const char ID_PREFIX[] = "id:"; /* For a model whose names are numbers. */

typedef struct {
    const besra_model *model;
    const besra_names *names;
    int32_t count;
} class_list;

static const char *name_of(const class_list *classes, int32_t id) {
    if (classes->model) return besra_model_class_name(classes->model, id);
    return besra_names_get(classes->names, id);
}

/* -1 if it is no number. */
static int32_t read_id(const char *word) {
    size_t digits = strspn(word, "0123456789");
    if (digits == 0 || digits > MAX_ID_DIGITS || word[digits]) return -1;
    return (int32_t)strtol(word, NULL, 10);
}

/* The class that has this number as its name, where it is another's id; or -1. */
static int32_t rival_of(const class_list *classes, const char *word) {
    int32_t number = read_id(word), rival = -1;
    if (number < 0 || number >= classes->count) return -1;
    for (int32_t id = 0; id < classes->count; id++) {
        const char *name = name_of(classes, id);
        if (!name || strcmp(name, word) != 0) continue;
        if (id == number) return -1;
        rival = id;
    }
    return rival;
}

static bool mark(const class_list *classes, const char *word, int32_t *is_chosen) {
    bool is_id = strncmp(word, ID_PREFIX, strlen(ID_PREFIX)) == 0;
    int32_t number = read_id(is_id ? word + strlen(ID_PREFIX) : word);
    if (number >= 0 && number < classes->count) {
        is_chosen[number] = true;
        return true;
    }
    if (strncasecmp(word, UNNAMED_PREFIX, strlen(UNNAMED_PREFIX)) == 0)
        number = read_id(word + strlen(UNNAMED_PREFIX));
    bool is_found = false;
    for (int32_t id = 0; id < classes->count; id++) {
        const char *name = name_of(classes, id);
        if (name ? strcasecmp(name, word) != 0 : id != number) continue;
        is_chosen[id] = true;
        is_found = true;
    }
    return is_found;
}

besra_status besra_classes_find(const besra_model *model, const besra_names *names,
                                uint32_t class_count, const char *const *words, size_t word_count,
                                int32_t *ids, size_t *id_count, besra_error *error) {
    BESRA_REQUIRE(error, class_count >= 1 && class_count <= INT32_MAX,
                  "%s: class_count is %u; expected 1 or more", __func__, class_count);
    BESRA_REQUIRE_POINTER(error, ids);
    BESRA_REQUIRE_POINTER(error, id_count);
    class_list classes = {.model = model, .names = names, .count = (int32_t)class_count};
    const char *example = name_of(&classes, 0);
    *id_count = 0;
    memset(ids, 0, class_count * sizeof *ids);
    for (size_t i = 0; i < word_count; i++) {
        BESRA_REQUIRE_POINTER(error, words && words[i]);
        int32_t rival = rival_of(&classes, words[i]);
        BESRA_REQUIRE(error, rival < 0,
                      "\"%s\" is the name of one class and the id of another; write id:%d for the "
                      "class of that name, or id:%s for the other",
                      words[i], rival, words[i]);
        BESRA_REQUIRE(
            error, mark(&classes, words[i], ids),
            "there is no class \"%s\"; give `classes` as ids from 0 to %u, or names such as \"%s\"",
            words[i], class_count - 1, example ? example : "class 0");
    }
    for (int32_t id = 0; id < classes.count; id++)
        if (ids[id]) ids[(*id_count)++] = id;
    return BESRA_OK;
}
