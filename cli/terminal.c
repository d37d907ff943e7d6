#include "cli/terminal.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <strings.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "cli/memory.h"
#include "cli/settings.h"

enum { BAR_WIDTH = 20 };
#define REDRAW_SECONDS 0.1

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool shows_progress;
static double drawn_at;

double cli_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static bool ends_in_secret_key(const cli_text *text) {
    static const char *const keys[] = {
        "password=", "passwd=", "pass=", "pwd=", "pw=",        "passphrase=",
        "token=",    "secret=", "key=",  "sig=", "signature=", "auth="};
    for (size_t i = 0; i < CLI_COUNT(keys); i++)
        if (text->size >= strlen(keys[i]) &&
            strcasecmp(text->data + text->size - strlen(keys[i]), keys[i]) == 0)
            return true;
    return false;
}

/* People do not escape the / and @ in their passwords, so all before the last @ is suspect. */
static void add_address(cli_text *shown, const char *rest, const char *end) {
    const char *at = memrchr(rest, '@', (size_t)(end - rest));
    const char *colon = at ? memchr(rest, ':', (size_t)(at - rest)) : NULL;
    if (colon) {
        cli_text_printf(shown, "%.*s:***", (int)(colon - rest), rest);
        rest = at;
    }
    while (rest < end) {
        cli_text_append(shown, rest++, 1);
        if (rest[-1] != '=' || !ends_in_secret_key(shown)) continue;
        cli_text_add(shown, "***");
        while (rest < end && *rest != '&') rest++;
    }
}

/* In a sentence, an address ends at a space or a quote, less any punctuation. */
static char *hide_secrets(const char *text, bool is_sentence) {
    cli_text shown = {0};
    for (const char *rest; (rest = strstr(text, "://"));) {
        rest += 3;
        const char *end = rest + (is_sentence ? strcspn(rest, " `\n") : strlen(rest));
        if (is_sentence && end > rest && strchr(":;,", end[-1])) end--;
        cli_text_append(&shown, text, (size_t)(rest - text));
        add_address(&shown, rest, end);
        text = end;
    }
    cli_text_add(&shown, text);
    return shown.data;
}

char *cli_hide_secrets(const char *text) { return hide_secrets(text, false); }

static void erase_progress(void) {
    if (shows_progress) fputs("\r\033[K", stderr);
    shows_progress = false;
}

int cli_say(int status, const char *format, ...) {
    char message[8192];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    char *shown = hide_secrets(message, true);
    pthread_mutex_lock(&lock);
    erase_progress();
    fprintf(stderr, "besra: %s\n", shown);
    pthread_mutex_unlock(&lock);
    free(shown);
    return status;
}

int cli_relay(int status, const char *message) {
    char translated[8192] = "";
    FILE *to = fmemopen(translated, sizeof translated - 1, "w");
    if (!to) return cli_say(status, "%s", message);
    cli_settings_translate(message, to);
    fclose(to);
    return cli_say(status, "%s", translated);
}

static void draw_progress(double fraction, const char *words) {
    char bar[BAR_WIDTH + 1] = "", line[512];
    for (int i = 0; i < BAR_WIDTH; i++) bar[i] = i < (int)(fraction * BAR_WIDTH) ? '#' : '-';
    if (fraction < 0)
        snprintf(line, sizeof line, "%s", words);
    else
        snprintf(line, sizeof line, "[%s] %3d%% %s", bar, (int)(100 * CLI_MIN(fraction, 1)), words);
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    fprintf(stderr, "\r%.*s\033[K", size.ws_col ? size.ws_col - 1 : 79, line);
    shows_progress = true;
}

void cli_show_progress(double fraction, const char *format, ...) {
    char words[256];
    va_list arguments;
    va_start(arguments, format);
    pthread_mutex_lock(&lock);
    double now = cli_seconds();
    if (now - drawn_at >= REDRAW_SECONDS) {
        drawn_at = now;
        vsnprintf(words, sizeof words, format, arguments);
        if (isatty(STDERR_FILENO)) draw_progress(fraction, words);
    }
    pthread_mutex_unlock(&lock);
    va_end(arguments);
}

void cli_hide_progress(void) {
    pthread_mutex_lock(&lock);
    erase_progress();
    pthread_mutex_unlock(&lock);
}
