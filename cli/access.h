/* The options that say who may reach `besra serve` or a preview. */
#ifndef CLI_ACCESS_H
#define CLI_ACCESS_H

#include <besra/kit/http.h>

#include "cli/options.h"

static inline besra_access cli_access(const cli_options *options) {
    return (besra_access){.struct_size = sizeof(besra_access),
                          .no_api_key = options->no_api_key,
                          .api_key_file = options->api_key_file,
                          .allow_host = options->allow_host,
                          .tls_cert = options->tls_cert,
                          .tls_key = options->tls_key};
}

#endif
