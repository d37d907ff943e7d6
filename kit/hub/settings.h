/* The settings that Besra shares with Hugging Face's own client, huggingface_hub. */
#ifndef HUB_SETTINGS_H
#define HUB_SETTINGS_H

#include "hub/text.h"

/* Without a last slash. */
hub_text hub_endpoint(void);
/* Empty if there is none. */
hub_text hub_token(void);
/* Fails if the network must not be used. */
besra_status hub_check_online(besra_error *error);

#endif
