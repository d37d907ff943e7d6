#include "cli/settings.h"

#include <string.h>
#include <strings.h>

/* The settings whose flag is not their own name with hyphens. */
static const struct {
    const char *setting, *flag;
} renamed[] = {
    {"calibration_path", "--calibration"},
    {"channel_order", "--channels"},
    {"crop_fraction", "--crop-fraction"},
    {"min_face", "--min-face"},
    {"devices", "--device"},
    {"frame_rate", "--fps"},
    {"iou_threshold", "--iou"},
    {"least_agreement", "--agreement"},
    {"max_detections", "--max-det"},
    {"names_path", "--names"},
    {"outputs", "--output"},
    {"pad_value", "--pad"},
    {"priors_path", "--priors"},
    {"reconnect_seconds", "--reconnect"},
    {"score_threshold", "--conf"},
    {"settings_path", "--settings"},
    {"skip_nms", "--no-nms"},
    {"tuning_folder", "--tune"},
    {"weights_path", "--weights"},
};

static const char SIZE_SETTINGS[] = "`width` and `height`";

static struct {
    int count;
    char **words;
} typed;

void cli_settings_note_typed(int count, char **words) {
    typed.count = count;
    typed.words = words;
}

static bool equals(const char *text, size_t length, const char *word) {
    return strlen(word) == length && strncmp(text, word, length) == 0;
}

static bool was_typed(const char *text, size_t length) {
    for (int i = 0; i < typed.count; i++)
        if (equals(text, length, typed.words[i])) return true;
    return false;
}

static const char *flag_of(const char *name, size_t length) {
    for (size_t i = 0; i < sizeof renamed / sizeof *renamed; i++)
        if (equals(name, length, renamed[i].setting)) return renamed[i].flag;
    char flag[32];
    snprintf(flag, sizeof flag, "--%.*s", (int)length, name);
    for (char *at = flag; (at = strchr(at, '_'));) *at = '-';
    cli_option_help option;
    for (size_t place = 0; cli_next_option(~0, &place, &option);)
        if (strcmp(option.name, flag) == 0) return option.name;
    return NULL;
}

static bool follows(const char *message, const char *at, const char *word) {
    size_t length = strlen(word) + 1;
    if ((size_t)(at - message) < length) return false;
    return strncasecmp(at - length, word, length - 1) == 0 && at[-1] == ' ';
}

static bool follows_advice(const char *message, const char *at) {
    static const char *const verbs[] = {
        "add",   "assuming", "choose",  "give", "higher", "larger", "lower",   "needs",    "pass",
        "raise", "set",      "smaller", "try",  "use",    "with",   "without", "leave out"};
    for (size_t i = 0; i < sizeof verbs / sizeof *verbs; i++)
        if (follows(message, at, verbs[i])) return true;
    return false;
}

/* Words such as `anchors` and `size` are also keys in model files and names of tensors. */
static bool is_distinctive(const char *name, size_t length) {
    return memchr(name, '_', length) || equals(name, length, "overwrite") ||
           equals(name, length, "resume") || equals(name, length, "precision");
}

/* Writes the flag for the quotation at `quote`, and returns its end; or NULL if it is no setting.
 */
static const char *write_flag(const char *quote, bool is_advice, FILE *to) {
    if (is_advice && strncmp(quote, SIZE_SETTINGS, strlen(SIZE_SETTINGS)) == 0) {
        fputs("--size", to);
        return quote + strlen(SIZE_SETTINGS);
    }
    const char *name = quote + 1, *end = strchr(name, '`');
    if (!end || !strchr(" ,.;:)\n", end[1]) || was_typed(name, (size_t)(end - name))) return NULL;
    size_t length = strcspn(name, "=`");
    const char *flag = flag_of(name, length);
    if (!flag || !(is_advice || is_distinctive(name, length))) return NULL;
    fputs(flag, to);
    if (name[length] == '=')
        fprintf(to, " %.*s", (int)(end - name - length - 1), name + length + 1);
    return end + 1;
}

void cli_settings_translate(const char *message, FILE *to) {
    bool is_advice = false; /* From a verb of advice to the end of its sentence. */
    for (const char *at = message; *at;) {
        is_advice |= follows_advice(message, at);
        if (strchr(".;:", *at) && at[1] == ' ') is_advice = false;
        bool opens_quote = *at == '`' && (at == message || strchr(" (", at[-1]));
        const char *end = opens_quote ? write_flag(at, is_advice, to) : NULL;
        if (end)
            at = end;
        else
            fputc(*at++, to);
    }
}
