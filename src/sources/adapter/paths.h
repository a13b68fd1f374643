/* Where the files and tools that an adapter names are on this machine. */
#pragma once

#include <stdbool.h>

/* Paths in /dev, /sys and /proc are under the root. The caller frees the result. */
char *machine_path(const char *root, const char *path);
bool machine_has_path(const char *root, const char *path);

/* Takes a name on PATH or an absolute path, and returns NULL if there is no such program. The caller frees it. */
char *find_tool(const char *tool);

/* Of a list with commas. */
bool has_any_tool(const char *tools);
