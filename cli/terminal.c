#include "cli/terminal.h"

#include <besra/kit/files.h>
#include <math.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "cli/secrets.h"
#include "cli/settings.h"

enum { BAR_WIDTH = 20, DEFAULT_COLUMNS = 80, MAX_MESSAGE_BYTES = 8192 };
#define REDRAW_SECONDS 0.1

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool shows_progress;
static double drawn_at;

double cli_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

void cli_note_typed_words(int count, char **words) {
    cli_settings_note_typed(count, words);
    cli_secrets_note(count, words);
}

/* Gives an empty text if memory has run out. */
static void rewrite(void (*filter)(const char *, FILE *), const char *from, char *to, size_t size) {
    to[0] = '\0';
    to[size - 1] = '\0';
    FILE *stream = fmemopen(to, size - 1, "w");
    if (!stream) return;
    filter(from, stream);
    fclose(stream);
}

void cli_translate(const char *message, char *translated, size_t size) {
    rewrite(cli_settings_translate, message, translated, size);
}

static void erase_progress(void) {
    if (shows_progress) fputs("\r\033[K", stderr);
    shows_progress = false;
}

int cli_say(int status, const char *format, ...) {
    char message[MAX_MESSAGE_BYTES], hidden[MAX_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    rewrite(cli_secrets_hide, message, hidden, sizeof hidden);
    char *escaped = besra_escape(hidden, BESRA_ESCAPE_LINE);
    pthread_mutex_lock(&lock);
    erase_progress();
    fprintf(stderr, "besra: %s\n", escaped && *escaped ? escaped : "out of memory");
    pthread_mutex_unlock(&lock);
    free(escaped);
    return status;
}

int cli_relay_about(int status, const char *subject, const char *message) {
    size_t kept = strncmp(message, subject, strlen(subject)) == 0 ? strlen(subject) : 0;
    char translated[MAX_MESSAGE_BYTES];
    cli_translate(message + kept, translated, sizeof translated);
    return cli_say(status, "%.*s%s", (int)kept, message, translated);
}

int cli_relay(int status, const char *message) { return cli_relay_about(status, "", message); }

void cli_print(const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0) text = NULL;
    va_end(arguments);
    char *escaped = text ? besra_escape(text, BESRA_ESCAPE_LINES) : NULL;
    if (!escaped) exit(cli_say(EXIT_FAILED, "out of memory"));
    fputs(escaped, stdout);
    free(escaped);
    free(text);
}

static void draw_progress(double fraction, const char *words) {
    char bar[BAR_WIDTH + 1] = "", line[512];
    for (int i = 0; i < BAR_WIDTH; i++) bar[i] = i < (int)(fraction * BAR_WIDTH) ? '#' : '-';
    if (fraction < 0)
        snprintf(line, sizeof line, "%s", words);
    else
        snprintf(line, sizeof line, "[%s] %3d%% %s", bar, (int)(100 * fmin(fraction, 1)), words);
    char *escaped = besra_escape(line, BESRA_ESCAPE_LINE);
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    int columns = size.ws_col ? size.ws_col : DEFAULT_COLUMNS;
    fprintf(stderr, "\r%.*s\033[K", columns - 1, escaped ? escaped : "");
    free(escaped);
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
