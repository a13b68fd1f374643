#include "sources/saved/saved.h"

#include <errno.h>
#include <unistd.h>
#include <zlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "format/json.h"
#include "format/report.h"

enum {
    MOST_MIB = 64,
    LARGEST_FILE = MOST_MIB * 1024 * 1024,
    CHUNK = 256 * 1024
};

static const char BYTE_ORDER_MARK[] = "\xEF\xBB\xBF";
static const char WHAT_IT_TAKES[] = "--from takes the output of `anysmi --json`, `nvidia-smi -q` or `nvidia-smi -q -x`";

static bool read_all(gzFile file, char **text, struct error *error)
{
    size_t length = 0;
    size_t capacity = 0;
    for (int got = 1; got > 0 && length <= LARGEST_FILE; length += got > 0 ? (size_t)got : 0) {
        *text = reserve(*text, &capacity, length + CHUNK + 1, 1);
        got = gzread(file, *text + length, CHUNK);
    }
    (*text)[length] = '\0';

    int code;
    gzerror(file, &code);
    if (length > LARGEST_FILE)
        return fail(error, EXIT_USAGE, "it is over the limit of %d MiB once unpacked", MOST_MIB);
    if (code == Z_ERRNO)
        return fail(error, EXIT_USAGE, "%s", strerror(errno));
    if (code != Z_OK)
        return fail(error, EXIT_USAGE, "its gzip data is %s", code == Z_BUF_ERROR ? "cut short" : "damaged");
    if (strlen(*text) != length) {
        fail(error, EXIT_USAGE, "it is binary or UTF-16, and not UTF-8 text");
        return advise(error, "%s; `iconv -f UTF-16 -t UTF-8` converts a file that PowerShell saved", WHAT_IT_TAKES);
    }
    return true;
}

static bool read_file(const char *path, char **text, struct error *error)
{
    gzFile file = text_equal(path, "-") ? gzdopen(dup(STDIN_FILENO), "rb") : gzopen(path, "rbe");
    if (!file)
        return fail(error, EXIT_USAGE, "%s", strerror(errno));
    bool was_read = read_all(file, text, error);
    gzclose(file);
    return was_read;
}

static bool starts_json(const char *line)
{
    return line[0] == '{' && line[1 + strspn(line + 1, " \t\r\n")] == '"';
}

static bool starts_xml(const char *line)
{
    return text_starts_with(line, "<nvidia_smi_log");
}

static bool starts_report(const char *line)
{
    return text_starts_with(line + strspn(line, "="), "NVSMI LOG=") || text_starts_with(line, "Timestamp  ") ||
           text_starts_with(line, "Driver Version  ");
}

static const struct {
    bool (*starts)(const char *line);
    bool (*read)(char *text, struct snapshot *snapshot, struct error *error);
} FORMATS[] = {{starts_json, json_read_snapshot}, {starts_xml, report_read_xml}, {starts_report, report_read_text}};

/* Whatever stands above the document, such as a shell prompt, is passed over. */
static bool read_document(char *text, struct snapshot *snapshot, struct error *error)
{
    text += text_starts_with(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    if (!text[strspn(text, " \t\r\n")])
        return fail(error, EXIT_USAGE, "it is empty");
    for (char *line = text; *(line += strspn(line, " \t\r\n")); line += strcspn(line, "\r\n"))
        FOR_EACH (format, FORMATS)
            if (format->starts(line))
                return format->read(line, snapshot, error);
    fail(error, EXIT_USAGE, "it is not a saved machine");
    return advise(error, "%s", WHAT_IT_TAKES);
}

static bool check_instances(const struct snapshot *snapshot, struct error *error)
{
    FOR_EACH_DEVICE (device, snapshot)
        if (record_list(&device->record, KIND_INSTANCE)->count > MAX_INSTANCES)
            return fail(error, EXIT_USAGE, "GPU %u is over the limit of %d instances", device->index, MAX_INSTANCES);
    return true;
}

bool saved_load(const char *path, struct snapshot *snapshot, struct error *error)
{
    AUTO_FREE char *text = text_copy("");
    struct error cause = {0};
    if (read_file(path, &text, &cause) && read_document(text, snapshot, &cause) && check_instances(snapshot, &cause))
        return true;
    fail(error, cause.code, "cannot read %s: %s", text_equal(path, "-") ? "standard input" : path, cause.message);
    return advise(error, "%s", cause.remedy);
}
