// The way from the program's process to relower's, which listens in FOLDER.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

// Through a descriptor, as a socket's path may have only 107 bytes.
static int connect_to(const char *name) {
  struct sockaddr_un address = {AF_UNIX};
  int folder = open(FOLDER, O_PATH | O_CLOEXEC), line = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), failed;
  snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", folder, name);
  while ((failed = connect(line, (struct sockaddr *)&address, sizeof address)) && errno == EINTR) {}
  close(folder);
  if (failed) close(line);
  return failed ? -1 : line;
}

static int transfer(int line, void *buffer, size_t size, int sending) {
  for (char *bytes = buffer; size;) {
    ssize_t done = sending ? send(line, bytes, size, MSG_NOSIGNAL) : recv(line, bytes, size, 0);
    if (done > 0) bytes += done, size -= done;
    else if (!done || errno != EINTR) return 0;
  }
  return 1;
}
