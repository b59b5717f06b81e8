// An auditor for glibc's loader (rtld-audit(7)). It sees every library's path, from a link or from dlopen, and lets
// relower put a stand-in in its place.
#include "connect.h"
#include <limits.h>
#include <stdint.h>

static int starts(const char *text, const char *start) { return !strncmp(text, start, strlen(start)); }

unsigned la_version(unsigned version) { return version; }

char *la_objsearch(const char *path, uintptr_t *cookie, unsigned stage) {
  static char answer[PATH_MAX];
  const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
  if (!(starts(name, "libcu") || starts(name, "libn")) || strlen(path) >= sizeof answer) return (char *)path;
  char question[2 * PATH_MAX] = "";  // the working folder, and the path
  if (!getcwd(question, PATH_MAX)) question[0] = 0;
  strcpy(question + PATH_MAX, path);
  int line = connect_to("libraries");
  int answered = transfer(line, question, sizeof question, 1) && transfer(line, answer, sizeof answer, 0);
  close(line);
  if (!answered) return starts(name, "libcuda.") || starts(name, "libnvidia-ml.") ? NULL : (char *)path;
  return answer[0] ? answer : (char *)path;
}
