/* All that the program shows: messages on standard error with a progress bar under them, and text
 * on standard output. Control characters are escaped. Any thread may call these. */
#ifndef CLI_TERMINAL_H
#define CLI_TERMINAL_H

#include <stddef.h>

enum { EXIT_DONE, EXIT_FAILED, EXIT_USAGE };

/* The words that the user typed, which a message may quote. They must outlive the last message. */
void cli_note_typed_words(int count, char **words);

/* "besra: ..." with any address's secrets hidden. Returns the status. */
int cli_say(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* The same for a message from the libraries, with the settings that it names as flags. */
int cli_relay(int status, const char *message);
/* The same for a message that may begin with a user's own text, which stays as it is. */
int cli_relay_about(int status, const char *subject, const char *message);

/* The rewriting alone. */
void cli_translate(const char *message, char *translated, size_t size);

/* As printf, for text that holds names from files or users. */
void cli_print(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Shown only on a terminal, a few times a second. A negative fraction gives no bar, only words. */
void cli_show_progress(double fraction, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void cli_hide_progress(void);

/* On a clock that never goes back. */
double cli_seconds(void);

#endif
