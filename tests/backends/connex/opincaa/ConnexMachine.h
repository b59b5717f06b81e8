// A test double of OPINCAA's interface. It assembles words with its own table and hands them to callbacks.
#pragma once
#include <cstdint>
#include <map>
#include <string>
#include <vector>

extern "C" {
struct Callbacks {
    int lanes;
    void (*execute)(const uint32_t *words, int count);
    uint32_t (*read_sum)();
    void (*write_rows)(const void *data, int count, int first);
    void (*read_rows)(void *data, int count, int first);
};
extern Callbacks callbacks;
}
#define CONNEX_VECTOR_LENGTH callbacks.lanes

namespace opincaa {

struct Kernel {
    std::vector<uint32_t> words;
    size_t loop_start;
    void put(uint32_t opcode, int dest, int left, int right) { words.push_back(opcode << 23 | right << 10 | left << 5 | dest); }
    void put_immediate(uint32_t opcode, int dest, int left, short k) {
        words.push_back(opcode << 26 | uint32_t(uint16_t(k)) << 10 | left << 5 | dest);
    }
};

struct Pending { Kernel *kernel; uint32_t opcode; int left, right; };
struct Special { uint32_t opcode; };
struct Row;

struct Register {
    Kernel *kernel;
    int number;
    void operator=(Pending p) const { kernel->put(p.opcode, number, p.left, p.right); }
    void operator=(Special s) const { kernel->put(s.opcode, number, 0, 0); }
    void operator=(short k) const { kernel->put_immediate(0x35, number, 0, k); }
    void operator=(const Row &row) const;
    Pending with(uint32_t opcode, int right) const { return {kernel, opcode, number, right}; }
    Pending operator+(Register b) const { return with(0x144, b.number); }
    Pending operator-(Register b) const { return with(0x154, b.number); }
    Pending operator==(Register b) const { return with(0x148, b.number); }
    Pending operator<(Register b) const { return with(0x158, b.number); }
    Pending operator|(Register b) const { return with(0x15C, b.number); }
    Pending operator&(Register b) const { return with(0x16C, b.number); }
    Pending operator^(Register b) const { return with(0x17C, b.number); }
    Pending operator<<(Register b) const { return with(0x140, b.number); }
    Pending operator>>(Register b) const { return with(0x150, b.number); }
    Pending operator<<(unsigned short k) const { return with(0x141, k); }
    Pending operator>>(unsigned short k) const { return with(0x151, k); }
    Pending operator~() const { return with(0x14C, 0); }
    void operator*(Register b) const { kernel->put(0x108, 0, number, b.number); }
};

struct Row {
    bool by_register;
    int index;
    void operator=(Register a) const {
        by_register ? a.kernel->put(0x114, 0, a.number, index) : a.kernel->put_immediate(0x32, 0, a.number, index);
    }
};
inline void Register::operator=(const Row &row) const {
    row.by_register ? kernel->put(0x124, number, 0, row.index) : kernel->put_immediate(0x34, number, 0, row.index);
}
struct Store {
    Row operator[](Register b) const { return {true, b.number}; }
    Row operator[](unsigned short k) const { return {false, k}; }
};

}  // namespace opincaa

struct ConnexMachine {
    static std::map<std::string, opincaa::Kernel> kernels;
    static void add(const std::string &name, const opincaa::Kernel &kernel) {
        if (kernels.count(name) && name.find("allowOverwrite") == name.npos) throw std::string("repeated name");
        kernels[name] = kernel;
    }
    void executeKernel(std::string name) { callbacks.execute(kernels.at(name).words.data(), kernels.at(name).words.size()); }
    int readReduction() { return callbacks.read_sum(); }
    void writeDataToConnex(const void *data, unsigned rows, unsigned first) { callbacks.write_rows(data, rows, first); }
    void readDataFromConnex(void *data, unsigned rows, unsigned first) { callbacks.read_rows(data, rows, first); }
};

#define BEGIN_KERNEL(name) { opincaa::Kernel kernel_ = {}
#define END_KERNEL(name) ConnexMachine::add(name, kernel_); }
#define EXECUTE_IN_ALL(body) kernel_.put(0x11F, 0, 0, 0); body
#define EXECUTE_WHERE_CRY(body) kernel_.put(0x11C, 0, 0, 0); body
#define EXECUTE_WHERE_EQ(body) kernel_.put(0x11D, 0, 0, 0); body
#define EXECUTE_WHERE_LT(body) kernel_.put(0x11E, 0, 0, 0); body
#define REPEAT(n) kernel_.put_immediate(0x15, 0, 0, n-1); kernel_.put_immediate(0x15, 0, 0, n-1); kernel_.loop_start = kernel_.words.size()
#define END_REPEAT kernel_.put_immediate(0x13, 0, 0, kernel_.words.size() - kernel_.loop_start); NOP
#define R(k) (opincaa::Register{&kernel_, k})
#define LS opincaa::Store()
#define NOP kernel_.put(0, 0, 0, 0)
#define INDEX opincaa::Special{0x120}
#define SHIFT_REG opincaa::Special{0x130}
#define MULT_LOW() opincaa::Special{0x128}
#define MULT_HIGH() opincaa::Special{0x138}
#define ADDC(a, b) (a).with(0x164, (b).number)
#define SUBC(a, b) (a).with(0x174, (b).number)
#define ULT(a, b) (a).with(0x168, (b).number)
#define SHRA(a, b) (a).with(0x160, (b).number)
#define ISHRA(a, k) (a).with(0x161, k)
#define POPCNT(a) (a).with(0x170, 0)
#define MULT_U(a, b) kernel_.put(0x109, 0, (a).number, (b).number)
#define CELL_SHL(a, b) kernel_.put(0x112, 0, (a).number, (b).number)
#define CELL_SHR(a, b) kernel_.put(0x111, 0, (a).number, (b).number)
#define REDUCE(a) kernel_.put(0x100, 0, (a).number, 0)
#define REDUCE_U(a) kernel_.put(0x101, 0, (a).number, 0)
