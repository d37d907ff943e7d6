/* Standard error: messages, and a progress bar under them. Any thread may call these. */
#ifndef CLI_TERMINAL_H
#define CLI_TERMINAL_H

#include <stdint.h>

/* "besra: ..." with any address's secrets hidden. Returns the status. */
int cli_say(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* The same for a message from the libraries, with the settings that it names as flags. */
int cli_relay(int status, const char *message);

/* Shown only on a terminal, a few times a second. A negative fraction gives no bar, only words. */
void cli_show_progress(double fraction, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void cli_hide_progress(void);

/* A copy to free, with the password of an address, and parameters such as token=, as ***. */
char *cli_hide_secrets(const char *text);

/* On a clock that never goes back. */
double cli_seconds(void);

#endif
