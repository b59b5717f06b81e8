// What every stand-in library calls. relower reads and writes this process's memory through a descriptor of
// /proc/self/mem, so only a call's number crosses the socket. process.py is the other end.
#include "connect.h"
#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>

enum { RETURN, MAP, UNMAP, PRINT, CALL_BACK, FIND, FORWARD };
enum { FUNCTION, VARIABLE, MANAGED, GONE };
// The calls of library 0
enum { MALLOC_3D, MEMSET_3D, GET_DEVICE, SET_DEVICE, GET_LAST_ERROR, PEEK_AT_LAST_ERROR, SYNCHRONISE_STREAM };
enum { UNKNOWN_ERROR = 999, MOST_CONFIGURATIONS = 64 };

typedef struct { long kind; const void *module, *host, *name; } Registration;
typedef struct { unsigned x, y, z; } dim3;
typedef struct { size_t width, height, depth; } Extent;
typedef struct { void *start; size_t pitch, width, height; } Pitched;
typedef struct { int x, y, z, w, kind; } Channels;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int line = -1;
// The last answer to this thread said that it has the primary context, and no error to report.
static __thread int is_settled;
static _Atomic int is_spoilt;  // by a fault of any thread's
static struct {
  Registration *registrations;  // a log: a large library has tens of thousands, and most are never asked for
  long count, was_initialised;  // the last is set by relower, and inherited by a fork
  char texts[1 << 20];          // strings that relower hands out
} state;

static void forget_parent(void) {
  close(line);
  line = -1, is_settled = 0;
  pthread_mutex_init(&lock, NULL);
}

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, forget_parent); }

static void introduce(void) {
  int files[] = {open("/proc/self/mem", O_RDWR | O_CLOEXEC), open("/proc/self/maps", O_RDONLY | O_CLOEXEC)};
  const void *greeting[] = {&state, getenv("CUDA_VISIBLE_DEVICES")};
  union { struct cmsghdr header; char room[CMSG_SPACE(sizeof files)]; } control = {
      {.cmsg_len = CMSG_LEN(sizeof files), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
  memcpy(CMSG_DATA(&control.header), files, sizeof files);
  struct iovec part = {greeting, sizeof greeting};
  struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  line = connect_to("calls");
  if (sendmsg(line, &message, MSG_NOSIGNAL) < 0) close(line), line = -1;
  close(files[0]), close(files[1]);
}

static long map(void *address, size_t size) {
  void *found = mmap(address, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (found != address && found != MAP_FAILED) munmap(found, size);
  return found == address;
}

static long print(FILE *stream, size_t size) {
  char piece[4096];
  for (size_t part; (part = size < sizeof piece ? size : sizeof piece) && transfer(line, piece, part, 0); size -= part)
    fwrite(piece, 1, part, stream);
  return !fflush(stream);
}

static void *find(long library, long name) {
  void *handle = dlopen((char *)library, RTLD_LAZY);
  return handle ? dlsym(handle, (char *)name) : NULL;
}

__attribute__((used, visibility("hidden"))) long relower_call(long number, long *arguments, void *caller) {
  static __thread long thread;
  static long threads;
  int saved = errno, alive, cancelling;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
  pthread_mutex_lock(&lock);
  if (line < 0) introduce();
  if (!thread) thread = ++threads;
  long request[] = {number, thread, (long)arguments, (long)caller, state.count};
  struct { long action, a, b, c, d; } order;
  alive = transfer(line, request, sizeof request, 1);
  while ((alive = alive && transfer(line, &order, sizeof order, 0)) && order.action >= MAP && order.action <= PRINT) {
    long done = order.action == MAP     ? map((void *)order.a, order.b)
                : order.action == UNMAP ? !munmap((void *)order.a, order.b)
                                        : print(order.a == 1 ? stdout : stderr, order.b);
    alive = transfer(line, &done, sizeof done, 1);
  }
  is_settled = order.action == RETURN && order.b, is_spoilt = order.action == RETURN ? order.c : is_spoilt;
  pthread_mutex_unlock(&lock);
  pthread_setcancelstate(cancelling, NULL);
  errno = saved;
  if (!alive) {  // no result is safe: some calls return pointers
    fputs("relower: this process called CUDA, and cannot reach `relower emulate`, which may have ended\n", stderr);
    _exit(1);
  }
  // These run the program's own code or its loader, which may wait for other threads, so the lock is not held.
  if (order.action == CALL_BACK) ((void (*)(long, long, long))order.a)(order.b, order.c, order.d);
  if (order.action == FIND) *(void **)order.c = find(order.a, order.b);
  if (order.action == FORWARD) {
    long (*real)(long, long) = find(order.a, order.b);
    return real ? real(arguments[0], arguments[1]) : order.c;
  }
  return order.action == RETURN ? order.a : 0;
}

// A stub jumps here with its number. The registers go just below the arguments on the stack, so all form one array.
#if defined(__x86_64__)
__asm__(".text; .globl relower_enter; .type relower_enter, @function; relower_enter:"
        "pop %r10; push %r9; push %r8; push %rcx; push %rdx; push %rsi; push %rdi; mov %rsp, %rsi;"
        "push %r10; push %r10; mov %r11, %rdi; mov %r10, %rdx; call relower_call;"
        "pop %r10; add $56, %rsp; push %r10; ret");
#else
__asm__(".text\n .globl relower_enter\n .type relower_enter, %function\n relower_enter:\n"
        "stp x29, x30, [sp, -80]!\n stp x0, x1, [sp, 16]\n stp x2, x3, [sp, 32]\n stp x4, x5, [sp, 48]\n"
        "stp x6, x7, [sp, 64]\n mov x0, x17\n add x1, sp, 16\n mov x2, x30\n bl relower_call\n"
        "ldp x29, x30, [sp], 80\n ret");
#endif

// The calls that stay in this process, or that pass large structures by value. libraries.py finds them by their prefix.

static void note(long kind, const void *module, const void *host, const void *name) {
  static long room;
  pthread_mutex_lock(&lock);
  if (state.count == room)
    state.registrations = realloc(state.registrations, (room = 2 * room + 1024) * sizeof(Registration));
  state.registrations[state.count++] = (Registration){kind, module, host, name};
  pthread_mutex_unlock(&lock);
}

// A module's handle holds its wrapper's address, and is never used again for another.
void **own___cudaRegisterFatBinary(void *wrapper) { return memcpy(malloc(sizeof wrapper), &wrapper, sizeof wrapper); }
void own___cudaRegisterFatBinaryEnd(void) {}
void own___cudaUnregisterFatBinary(void *module) { note(GONE, module, NULL, NULL); }
void own___cudaRegisterFunction(void *module, void *host, char *entry, char *name) { note(FUNCTION, module, host, name); }
void own___cudaRegisterVar(void *module, void *host, char *entry, char *name) { note(VARIABLE, module, host, name); }
void own___cudaRegisterManagedVar(void *module, void *host, char *entry, char *name) { note(MANAGED, module, host, name); }
void own___cudaRegisterTexture(void) {}  // the calls that would bind these fail
void own___cudaRegisterSurface(void) {}

static __thread struct Configuration { dim3 grid, block; size_t shared; void *stream; } pushed[MOST_CONFIGURATIONS];
static __thread int depth;

int own___cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, void *stream) {
  if (depth == MOST_CONFIGURATIONS) return UNKNOWN_ERROR;
  pushed[depth++] = (struct Configuration){grid, block, shared, stream};
  return 0;
}

int own___cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared, void **stream) {
  if (!depth) return UNKNOWN_ERROR;
  struct Configuration *top = &pushed[--depth];
  *grid = top->grid, *block = top->block, *shared = top->shared, *stream = top->stream;
  return 0;
}

// Most calls of a framework are these, and the way to relower costs two switches of process.
int own_cudaGetDevice(int *device) {
  return is_settled && device ? *device = 0 : relower_call(GET_DEVICE, (long[]){(long)device}, NULL);
}
int own_cudaSetDevice(int device) { return is_settled && !device ? 0 : relower_call(SET_DEVICE, (long[]){device}, NULL); }
int own_cudaGetLastError(void) { return is_settled ? 0 : relower_call(GET_LAST_ERROR, (long[]){0}, NULL); }
int own_cudaPeekAtLastError(void) { return is_settled ? 0 : relower_call(PEEK_AT_LAST_ERROR, (long[]){0}, NULL); }
int own_cudaStreamSynchronize(long stream) {
  return is_settled && !is_spoilt && !stream ? 0 : relower_call(SYNCHRONISE_STREAM, &stream, NULL);
}

Channels own_cudaCreateChannelDesc(int x, int y, int z, int w, int kind) { return (Channels){x, y, z, w, kind}; }

int own_cudaMalloc3D(Pitched *result, Extent size) {
  return relower_call(MALLOC_3D, (long[]){(long)result, size.width, size.height, size.depth}, NULL);
}

int own_cudaMemset3D(Pitched where, int value, Extent size) {
  return relower_call(MEMSET_3D, (long[]){(long)&where, value, size.width, size.height, size.depth}, NULL);
}
