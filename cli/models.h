/* Models by name. */
#ifndef CLI_MODELS_H
#define CLI_MODELS_H

/* The file that -m stands for, downloaded if need be; free it. NULL after a message. */
char *cli_find_model(const char *name);

#endif
