#ifndef KIT_FORMATS_WRITER_OPTIONS_H
#define KIT_FORMATS_WRITER_OPTIONS_H

#include <besra/kit/formats.h>

/* Checks the caller's options, which may be NULL, and settles the format. */
besra_status kit_writer_options_read(const besra_writer_options *given,
                                     besra_writer_options *options, besra_error *error);

#endif
