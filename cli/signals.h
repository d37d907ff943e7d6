/* Ending in order at Ctrl-C, for a command that has files to complete. Any other command leaves
 * signals alone, and so ends at once. */
#ifndef CLI_SIGNALS_H
#define CLI_SIGNALS_H

#include <besra/kit/job.h>

/* For the kit: it prints notices, and is cancelled by a signal that was caught. */
const besra_observer *cli_observer(void);

void cli_cancel_on_signals(void);
/* For SIGPIPE, when a write has failed with EPIPE. */
void cli_cancel_as_if_signalled(int number);
/* Ends the process by the signal that was caught, if any, as a shell expects. */
void cli_end_if_signalled(void);

#endif
