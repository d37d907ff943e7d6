/* The routes of each API, which the table in server.c lists. */
#ifndef SERVER_ROUTES_H
#define SERVER_ROUTES_H

#include "server/call.h"

server_route server_page, server_openapi, server_health, server_readiness, server_models;
server_route server_detect, server_draw, server_map;
server_route server_metrics;

server_route deepstack_detect, deepstack_list, deepstack_ping, deepstack_update;

server_route kserve_server, kserve_live, kserve_ready, kserve_index;
server_route kserve_model_metadata, kserve_model_ready, kserve_model_config,
    kserve_model_statistics;
server_route kserve_infer;

#endif
