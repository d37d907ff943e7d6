/* One picture's or frame's results, in each format. */
#ifndef KIT_FORMATS_RECORDS_H
#define KIT_FORMATS_RECORDS_H

#include "formats/printers/printers.h"

/* What comes before the first record, and after the last. */
void kit_print_opening(const kit_formatter *formatter, FILE *out);
const char *kit_format_closing(besra_format format);
/* "jsonl" */
const char *kit_format_name(besra_format format);

/* It prints to memory, and is false if that ran out. */
bool kit_print_record(kit_formatter *formatter, const besra_record *record, FILE *out);

#endif
