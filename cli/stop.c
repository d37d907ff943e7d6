#include "cli/stop.h"

#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "cli/options.h"

static atomic_bool is_stopping;
static atomic_int caught;
static atomic_long caught_at;

/* Ctrl-C again, a moment later, ends the program at once. `timeout` sends two together. */
static void note_signal(int number) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    long milliseconds = now.tv_sec * 1000 + now.tv_nsec / 1000000;
    is_stopping = true;
    if (!caught) {
        caught_at = milliseconds;
        caught = number;
    } else if (number != SIGPIPE && milliseconds - caught_at > 1000) {
        signal(number, SIG_DFL);
        raise(number);
    }
}

void cli_catch_signals(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART}, before;
        sigaction(numbers[i], NULL, &before);
        if (numbers[i] != SIGHUP || before.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
    }
    signal(SIGPIPE, SIG_IGN); /* A camera that hangs up must not end the job. */
}

void cli_stop(void) { is_stopping = true; }

void cli_stop_as_if_signalled(int number) { note_signal(number); }

bool cli_should_stop(void) { return is_stopping; }

void cli_pass_signal_on(void) {
    if (!caught) return;
    signal(caught, SIG_DFL);
    raise(caught);
}

void cli_wait_briefly(pthread_cond_t *condition, pthread_mutex_t *lock) {
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_nsec += CLI_PATIENCE_MS * 1000000L;
    until.tv_sec += until.tv_nsec / 1000000000, until.tv_nsec %= 1000000000;
    pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &until);
}

pthread_t cli_start_thread(void *(*run)(void *), void *argument) {
    pthread_t thread;
    int code = pthread_create(&thread, NULL, run, argument);
    if (code) _exit(cli_say(EXIT_FAILED, "a thread could not be started: %s", strerror(code)));
    return thread;
}
