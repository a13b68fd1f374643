/* Writes a gzipped tar archive. */
#pragma once

#include <stddef.h>
#include <zlib.h>

enum tar_kind {
    TAR_FILE = '0',
    TAR_LINK = '2',
    TAR_FOLDER = '5'
};

/* The content of a link is its target. A failure shows in gzclose(). */
void tar_add(gzFile archive, enum tar_kind kind, const char *name, const char *content, size_t size);

void tar_end(gzFile archive);
