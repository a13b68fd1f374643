/* Where the server listens, and whom it lets in. */
#pragma once

#include "base/error.h"

/* Takes HOST, HOST:PORT or [HOST]:PORT. Returns a socket that does not block, or -1. */
int door_listen(const char *address, struct error *error);

/* With the port that the system chose. The caller frees it. */
char *door_url(int listener);

/* The caller frees the token. Returns NULL on failure. */
char *token_read(const char *path, struct error *error);

/* Takes the Authorization header, or NULL. Its time does not depend on how much of the token is right. */
bool token_admits(const char *token, const char *authorization);
