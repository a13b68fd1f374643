#include "base/tar.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

enum {
    BLOCK = 512,
    LONG_NAME = 'L', /* GNU's entries for what does not fit the next header */
    LONG_TARGET = 'K'
};

struct header {
    char name[100], mode[8], user[8], group[8], size[12], time[12], checksum[8], kind, target[100], magic[8], rest[247];
};

static const char ZEROS[2 * BLOCK];

static void write_entry(gzFile archive, char kind, const char *name, const char *target, const char *content,
                        size_t size)
{
    struct header header = {.user = "0", .group = "0", .kind = kind, .magic = "ustar  "};
    unsigned sum = 0;
    memcpy(header.name, name, strnlen(name, sizeof header.name));
    memcpy(header.target, target, strnlen(target, sizeof header.target));
    snprintf(header.mode, sizeof header.mode, "%07o", kind == TAR_FILE ? 0644 : 0755);
    snprintf(header.size, sizeof header.size, "%011o", (unsigned)size);
    snprintf(header.time, sizeof header.time, "%011o", (unsigned)time(NULL));
    memset(header.checksum, ' ', sizeof header.checksum);
    for (size_t i = 0; i < sizeof header; i++)
        sum += ((const unsigned char *)&header)[i];
    snprintf(header.checksum, sizeof header.checksum, "%06o", sum & 0777777);
    gzwrite(archive, &header, sizeof header);
    gzwrite(archive, content, (unsigned)size);
    gzwrite(archive, ZEROS, (BLOCK - size % BLOCK) % BLOCK);
}

void tar_add(gzFile archive, enum tar_kind kind, const char *name, const char *content, size_t size)
{
    const size_t room = sizeof((struct header *)0)->name;
    if (kind == TAR_LINK && size >= room)
        write_entry(archive, LONG_TARGET, "././@LongLink", "", content, size + 1);
    if (strlen(name) >= room)
        write_entry(archive, LONG_NAME, "././@LongLink", "", name, strlen(name) + 1);
    write_entry(archive, (char)kind, name, kind == TAR_LINK ? content : "", content, kind == TAR_FILE ? size : 0);
}

void tar_end(gzFile archive)
{
    gzwrite(archive, ZEROS, sizeof ZEROS);
}
