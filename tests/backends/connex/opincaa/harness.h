// Goes after the generated code, to make a library that ctypes can call.
Callbacks callbacks;
std::map<std::string, opincaa::Kernel> ConnexMachine::kernels;
static ConnexMachine machine;
ConnexMachine *connexGlobal = &machine;

// Call a kernel that takes pointers and integers. Returns the error that it throws, or null.
extern "C" const char *call(void *kernel, const int64_t *a, int64_t *result) {
    typedef int64_t W;
    static std::string error;
    try {
        *result = ((W (*)(W, W, W, W, W, W, W, W, W, W, W, W))kernel)(
            a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11]);
    } catch (const std::string &thrown) {
        return (error = thrown).c_str();
    }
    return nullptr;
}
