/* Ending a job early and in order, at Ctrl-C or when its output fails. Every wait in the job looks
 * at this at least each CLI_PATIENCE_MS. */
#ifndef CLI_STOP_H
#define CLI_STOP_H

#include <pthread.h>
#include <stdbool.h>

enum { CLI_PATIENCE_MS = 100 };

void cli_catch_signals(void);
void cli_stop(void);
void cli_stop_as_if_signalled(int number);
bool cli_should_stop(void);
/* Once all is closed: ends the process by the signal that was caught, if any, as a shell expects.
 */
void cli_pass_signal_on(void);

/* A wait on a condition that ends by itself after CLI_PATIENCE_MS. */
void cli_wait_briefly(pthread_cond_t *condition, pthread_mutex_t *lock);
/* Ends the program with a message if there can be no more threads. */
pthread_t cli_start_thread(void *(*run)(void *), void *argument);

#endif
