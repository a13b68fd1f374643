#include "history/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

enum {

    BLOCK_CARD_SAMPLES = 9600, /* bounds the memory on a large machine */
    BLOCK_EVENTS = 256,
    LOG_MODE = 0640
};

static bool fail_to(struct error *error, const char *verb, const char *path)
{
    return fail(error, errno == EACCES || errno == EPERM ? EXIT_NO_PERMISSION : EXIT_OTHER, "cannot %s %s: %s", verb,
                path, strerror(errno));
}

/* An empty file is what a kill leaves just after making one. Returns -1 on failure. */
static int open_own(const char *path, int flags, enum file_kind kind, struct error *error)
{
    struct stat status;
    int file = open(path, flags | O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, LOG_MODE);
    if (file < 0 && errno != ELOOP) {
        fail_to(error, "open", path);
        return -1;
    }
    bool is_plain = file >= 0 && fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid();
    struct file_header header = is_plain ? file_header_read(file) : (struct file_header){FILE_FOREIGN};
    if (header.kind != kind && (header.kind != FILE_EMPTY || status.st_nlink != 1))
        fail(error, EXIT_OTHER, "%s is there already, and is not this user's anysmi log; move it, or give -j or -p",
             path);
    else if (header.version != LOG_VERSION)
        fail(error, EXIT_OTHER, "%s has format %u, and this release writes %d; move it, or give -j or -p", path,
             header.version, LOG_VERSION);
    else if (flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        fail(error, EXIT_OTHER, "another daemon is writing %s", path);
    else
        return file;
    close_indirect(&file);
    return -1;
}

/* A header only ever gets wider, as when the time zone changes. */
static bool settle_header(int file, enum file_kind kind, struct period day)
{
    struct file_header header = file_header_read(file);
    if (header.is_sound && header.day.begin <= day.begin && header.day.end >= day.end)
        return true;
    if (header.kind == FILE_EMPTY)
        fchmod(file, LOG_MODE); /* whatever the umask */
    else
        day = (struct period){MIN(day.begin, header.day.begin), MAX(day.end, header.day.end)};
    if (file_header_write(file, kind, day) && fdatasync(file) == 0)
        return true;
    int reason = errno;
    if (header.kind == FILE_EMPTY && ftruncate(file, 0) == 0)
        errno = reason;
    return false;
}

/* A part that stays after a failure is cut off by the next writer. */
static bool append(int file, off_t *size, const struct bytes *block)
{
    for (size_t done = 0; done < block->length;) {
        ssize_t written =
            TEMP_FAILURE_RETRY(pwrite(file, block->data + done, block->length - done, *size + (off_t)done));
        if (written < 0)
            return false;
        done += (size_t)written;
    }
    *size += (off_t)block->length;
    return fdatasync(file) == 0;
}

static bool write_block(struct log_writer *writer)
{
    bool is_done =
        chunk_is_empty(&writer->waiting) ||
        append(writer->log, &writer->log_size, block_pack(&writer->packer, &writer->waiting, writer->sequence));
    chunk_clear(&writer->waiting);
    return is_done;
}

static bool has_room(const struct chunk *chunk, const struct chunk *entry)
{
    return chunk->sample_count < BLOCK_SAMPLES && chunk->sample_count * chunk->card_count < BLOCK_CARD_SAMPLES &&
           chunk->event_count + entry->event_count <= BLOCK_EVENTS;
}

/* Sets `has_written` if what waited had to become a block first. */
static bool take_in(struct log_writer *writer, const struct chunk *entry, bool *has_written)
{
    *has_written = !has_room(&writer->waiting, entry) || !chunk_append(&writer->waiting, entry);
    return !*has_written || (write_block(writer) && chunk_append(&writer->waiting, entry));
}

static bool empty_journal(struct log_writer *writer)
{
    return ftruncate(writer->journal, writer->journal_size = FILE_HEADER_SIZE) == 0;
}

/* Whatever follows the last sound block was being written when its writer ended. */
static bool find_end(struct log_writer *writer)
{
    struct block block;
    off_t size = lseek(writer->log, 0, SEEK_END);
    writer->log_size = FILE_HEADER_SIZE;
    for (off_t at = FILE_HEADER_SIZE; block_find(writer->log, at, size, &block);) {
        bool is_sound = block_unpack(&writer->packer, writer->log, &block, NULL);
        at = is_sound ? block.end : block.offset + 1;
        if (is_sound) {
            writer->log_size = block.end;
            writer->sequence = MAX(writer->sequence, block.sequence);
        }
    }
    return (size == writer->log_size || ftruncate(writer->log, writer->log_size) == 0) && fdatasync(writer->log) == 0;
}

static bool recover_journal(struct log_writer *writer)
{
    AUTO_CHUNK struct chunk entry = {0};
    struct block block;
    off_t size = lseek(writer->journal, 0, SEEK_END);
    for (off_t at = FILE_HEADER_SIZE; block_find(writer->journal, at, size, &block); at = block.end) {
        if (block.sequence <= writer->sequence || !block_unpack(&writer->packer, writer->journal, &block, &entry))
            continue;
        if (!take_in(writer, &entry, &(bool){false}))
            return false;
        writer->sequence = block.sequence;
    }
    return write_block(writer) && empty_journal(writer);
}

static bool abandon(struct log_writer *writer)
{
    close_indirect(&writer->log);
    close_indirect(&writer->journal);
    chunk_free(&writer->waiting);
    packer_free(&writer->packer);
    free(writer->path);
    *writer = (struct log_writer){0};
    return false;
}

static bool sync_folder(const char *folder)
{
    AUTO_CLOSE int descriptor = open(folder, O_RDONLY | O_CLOEXEC);
    return descriptor < 0 || fsync(descriptor) == 0 || errno == EINVAL;
}

bool writer_open(struct log_writer *writer, const char *folder, const char *file, struct period day,
                 struct error *error)
{
    *writer = (struct log_writer){text_format("%s/%s", folder, file), -1, -1, .day = day};
    AUTO_FREE char *journal = text_format("%s" JOURNAL_SUFFIX, writer->path);
    if ((writer->log = open_own(writer->path, O_CREAT, FILE_LOG, error)) < 0 ||
        (writer->journal = open_own(journal, O_CREAT, FILE_JOURNAL, error)) < 0)
        return abandon(writer);
    return (settle_header(writer->log, FILE_LOG, day) && settle_header(writer->journal, FILE_JOURNAL, day) &&
            sync_folder(folder) && find_end(writer) && recover_journal(writer)) ||
           fail_to(error, "write", writer->path) || abandon(writer);
}

bool writer_add(struct log_writer *writer, const struct chunk *entry, struct error *error)
{
    bool has_written;
    return (take_in(writer, entry, &has_written) && (!has_written || empty_journal(writer)) &&
            append(writer->journal, &writer->journal_size, block_pack(&writer->packer, entry, ++writer->sequence))) ||
           fail_to(error, "write", writer->path) || abandon(writer);
}

bool writer_close(struct log_writer *writer, struct error *error)
{
    if (!writer->path)
        return true;
    AUTO_FREE char *journal = text_format("%s" JOURNAL_SUFFIX, writer->path);
    bool is_done = write_block(writer) || fail_to(error, "write", writer->path);
    if (is_done)
        unlink(journal);
    abandon(writer);
    return is_done;
}

void writer_remove(const char *folder, const char *file)
{
    AUTO_FREE char *path = text_format("%s/%s", folder, file);
    AUTO_FREE char *journal_path = text_format("%s" JOURNAL_SUFFIX, path);
    AUTO_CLOSE int log = open_own(path, 0, FILE_LOG, &(struct error){0});
    AUTO_CLOSE int journal = log < 0 ? -1 : open_own(journal_path, 0, FILE_JOURNAL, &(struct error){0});
    if (journal >= 0)
        unlink(journal_path);
    if (log >= 0)
        unlink(path);
}
