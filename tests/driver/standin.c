// Stands in for libcuda.so.1, and for CUDA 11's runtime. standin.py does the work, inside the calling interpreter.
int PyGILState_Ensure(void);
void PyGILState_Release(int);
int PyRun_SimpleString(const char *);

void *(*lookup)(const char *, int);

static void *find_version(const char *name, int version) {
  if (!lookup) {
    int state = PyGILState_Ensure();
    PyRun_SimpleString("import standin");
    PyGILState_Release(state);
  }
  return lookup(name, version);
}

static void *find(const char *name) { return find_version(name, 0); }

int cuGetProcAddress_v2(const char *name, void **found, int version, unsigned long long flags, int *status) {
  *found = find_version(name, version);
  return 0;
}

typedef struct { unsigned x, y, z; } dim3;
typedef struct { int magic, version; void *fatbin, *unlinked; } wrapper;
static void *modules[16], *stubs[16], *functions[16];
static int count;

void **__cudaRegisterFatBinary(wrapper *wrapped) {
  if (wrapped->magic == 0x466243b1 && wrapped->version == 1)
    ((int (*)(void **, void *))find("cuModuleLoadData"))(modules + count, wrapped->fatbin);
  return modules + count;
}

void __cudaRegisterFunction(void **handle, void *stub, char *entry, const char *name, int limit, void *a, void *b,
                            void *c, void *d, void *e) {
  stubs[count] = stub;
  ((int (*)(void **, void *, const char *))find("cuModuleGetFunction"))(functions + count, *handle, name);
}

void __cudaRegisterFatBinaryEnd(void **handle) { count++; }

int cudaLaunchKernel(void *stub, dim3 grid, dim3 block, void **arguments, unsigned long shared, void *stream) {
  int (*launch)(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **, void *);
  launch = find("cuLaunchKernel");
  for (int i = 0; i < count; i++)
    if (stubs[i] == stub)
      return launch(functions[i], grid.x, grid.y, grid.z, block.x, block.y, block.z, shared, stream, arguments, 0);
  return 98;
}

const char *cudaGetErrorName(int status) { return "cudaErrorInvalidDeviceFunction"; }
