/* TLS for the protocols that FFmpeg speaks itself, in the manner of stunnel: FFmpeg talks in plain
 * to a port on the loopback address, and a thread relays that to the verified server. */
#ifndef MEDIA_TUNNEL_H
#define MEDIA_TUNNEL_H

#include "media/video/session.h"

#define MEDIA_TUNNEL_SCHEMES "rtsps|rtmps|tls"

typedef struct media_tunnel media_tunnel;

/* *plain_address is what FFmpeg should open. It lasts as long as the tunnel. */
besra_status media_tunnel_open(const media_session *session, const char *address,
                               media_tunnel **out, const char **plain_address, besra_error *error);
/* Why the server could not be reached, if that is so. */
besra_status media_tunnel_check(media_tunnel *tunnel, besra_error *error);
void media_tunnel_close(media_tunnel *tunnel); /* NULL is allowed. */

#endif
