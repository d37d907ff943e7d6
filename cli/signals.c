#include "cli/signals.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "cli/terminal.h"

/* `timeout` sends two signals together, which are not a user's second Ctrl-C. */
enum { REPEAT_AFTER_MS = 1000 };

static besra_cancel *cancel;
static atomic_int caught;
static atomic_long caught_at_ms;

static void show_notice(void *context, const char *message) {
    (void)context;
    cli_relay(EXIT_DONE, message);
}

const besra_observer *cli_observer(void) {
    static besra_observer observer = {.notice = show_notice};
    if (!cancel && besra_cancel_create(&cancel, NULL) != BESRA_OK)
        exit(cli_say(EXIT_FAILED, "out of memory"));
    observer.cancel = cancel;
    return &observer;
}

static void end_by(int number) {
    signal(number, SIG_DFL);
    raise(number);
}

/* Ctrl-C again, a moment later, ends the program at once. */
static void note_signal(int number) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    long now_ms = now.tv_sec * 1000 + now.tv_nsec / 1000000;
    if (!caught) {
        caught_at_ms = now_ms;
        caught = number;
    } else if (number != SIGPIPE && now_ms - caught_at_ms > REPEAT_AFTER_MS) {
        end_by(number);
    }
    besra_cancel_request(cancel);
}

void cli_cancel_on_signals(void) {
    cli_observer();
    struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART}, hangup;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGHUP, NULL, &hangup);
    if (hangup.sa_handler != SIG_IGN) sigaction(SIGHUP, &action, NULL); /* Not under nohup. */
}

void cli_cancel_as_if_signalled(int number) { note_signal(number); }

void cli_end_if_signalled(void) {
    if (caught) end_by(caught);
}
