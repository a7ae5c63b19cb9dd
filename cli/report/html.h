/* Puts a report's data into the page, which embed.cmake builds from page/. */
#ifndef GMD_REPORT_HTML_H
#define GMD_REPORT_HTML_H

#include "cli/base/answer.h"

/* The page, before and after its data. */
extern const char gmd_page_start[];
extern const char gmd_page_end[];

/* Errors show in ferror. */
void gmd_report_write(FILE *file, json_object *report);

#endif
