// The host's side of a run. It moves rows when they are needed, and sends routines in batches.
#ifndef RELOWER_RUNTIME
#define RELOWER_RUNTIME

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "ConnexMachine.h"

#ifndef RELOWER_HALF  // only for signatures: any type of two bytes will do
#define RELOWER_HALF _Float16
#endif

extern ConnexMachine *connexGlobal;

namespace {
namespace relower {

typedef int64_t i64;
typedef uint64_t u64;  // scalar code holds every value as its bits

template <class To, class From> inline To bits_as(From from) {
    To to = To();
    std::memcpy(&to, &from, std::min(sizeof to, sizeof from));
    return to;
}

inline u64 address_of(const void *pointer) { return reinterpret_cast<uintptr_t>(pointer); }
inline char *at(u64 address) { return reinterpret_cast<char *>(static_cast<uintptr_t>(address)); }
inline i64 extend(u64 a, int bits) { return i64(a << (64 - bits)) >> (64 - bits); }

inline u64 high_product(u64 a, u64 b, int bits) {
    if (bits <= 32) return a * b >> bits;
    u64 a0 = uint32_t(a), a1 = a >> 32, b0 = uint32_t(b), b1 = b >> 32, inner = a1 * b0 + (a0 * b0 >> 32);
    u64 top = a1 * b1 + (inner >> 32) + ((a0 * b1 + uint32_t(inner)) >> 32);
    return bits == 64 ? top : top << (64 - bits) | a * b >> bits;
}

inline double from_f64(u64 a) { return bits_as<double>(a); }
inline double from_f32(u64 a) { return bits_as<float>(a); }
inline double from_f16(u64 a) {
    int field = a >> 10 & 31, fraction = a & 1023;
    double size = field == 31 ? (fraction ? __builtin_nan("") : __builtin_inf())
                              : __builtin_ldexp(fraction + (field ? 1024 : 0), std::max(field, 1) - 25);
    return a & 0x8000 ? -size : size;
}

inline u64 to_f64(double x) { return bits_as<u64>(x); }
inline u64 to_f32(float x) { return bits_as<u64>(x); }
inline u64 to_f16(double x) {
    u64 sign = to_f64(x) >> 63 << 15;
    if (!(__builtin_fabs(x) < 65520)) return sign | (x != x ? 0x7E00 : 0x7C00);
    int exponent = std::max(int(to_f64(x) >> 52 & 2047) - 1023, -14);
    return sign | (u64(exponent + 14) * 1024 + u64(__builtin_nearbyint(__builtin_ldexp(__builtin_fabs(x), 10 - exponent))));
}

inline i64 floor_div(i64 a, i64 b) { return a / b - (a % b < 0); }
inline i64 common_divisor(i64 a, i64 b) { return b ? common_divisor(b, a % b) : a < 0 ? -a : a; }

// The bytes behind one row: `lanes` elements from `start` on, in the lanes from `first_lane` on.
struct Piece {
    i64 start, pitch, size, lanes, first_lane, is_backwards;

    char *element(i64 i) const { return at(start + (is_backwards ? lanes - 1 - i : i) * pitch); }
    i64 end() const { return start + (lanes - 1) * pitch + size; }
    bool operator==(const Piece &other) const { return !std::memcmp(this, &other, sizeof other); }
    bool overlaps(const Piece &other) const {
        if (!(lanes && other.lanes && start < other.end() && other.start < end())) return false;
        i64 period = common_divisor(pitch, other.pitch), gap = other.start - start;
        if (!period) return true;
        gap -= floor_div(gap, period) * period;
        return !(size <= gap && gap <= period - other.size);
    }
};

enum Pattern { Fixed, Moving, Table };

struct Access {
    Pattern pattern;
    bool writes;
    int size, lanes;
};

// An access with its run-time operands. Equal streams share their rows.
struct Stream {
    i64 pattern, pitch, size, lanes, address, stride, low, high, first_lane;

    bool operator==(const Stream &other) const { return !std::memcmp(this, &other, sizeof other); }
    bool operator<(const Stream &other) const { return std::memcmp(this, &other, sizeof other) < 0; }
    i64 first() const { return pattern == Table && stride ? -floor_div(address + (lanes - 1) * pitch - low, stride) : 0; }
    i64 rows(i64 passes) const {
        if (pattern == Moving) return passes;
        return stride ? std::max<i64>(floor_div(high - size - address, stride) - first(), 0) + 1 : 1;
    }
    Piece piece(i64 row) const {
        i64 start = address + (first() + row) * stride;
        if (pattern != Table) return {start + std::min<i64>(pitch, 0) * (lanes - 1), std::max(pitch, -pitch), size, lanes, first_lane, pitch < 0};
        if (!pitch) return {start, 0, size, low <= start && start <= high - size ? lanes : 0, 0, 0};
        i64 from = std::max<i64>(0, -floor_div(start - low, pitch));
        i64 to = std::min(lanes, floor_div(high - size - start, pitch) + 1);
        return {start + from * pitch, pitch, size, std::max<i64>(0, to - from), from, 0};
    }
    Piece hull(i64 passes) const {
        i64 span = (rows(passes) - 1) * stride, period = common_divisor(pitch, span ? stride : 0);
        if (!period) period = size;
        i64 row = (lanes - 1) * pitch, start = address + first() * stride + std::min<i64>(span, 0) + std::min<i64>(row, 0);
        return {start, period, size, (std::max(span, -span) + std::max(row, -row)) / period + 1, 0, 0};
    }
    Stream single_pass() const {
        return pattern == Moving ? Stream{Fixed, pitch, size, lanes, address, 0, low, high, first_lane} : *this;
    }
};

struct Routine {
    bool repeats;  // one copy does all passes
    int sums_per_pass;
    std::vector<Access> accesses;
};

struct Step {
    int routine;
    std::vector<short> slots;  // the symbolic immediates
};

const i64 pipe_words = 16384;  // more sums than this, unread, would block the machine and then the host

class Runtime {
  public:
    typedef void Send(const std::vector<Step> &);

    Runtime(int rows, const Routine *routines, Send *send)
        : lanes(CONNEX_VECTOR_LENGTH), rows(rows), routines(routines), send(send) {}

    void launch(int number, i64 passes, const std::vector<u64> &operands) {
        const Routine &routine = routines[number];
        std::vector<Stream> streams;
        std::vector<u64>::const_iterator next = operands.begin();
        for (const Access &each : routine.accesses) {
            i64 lost = each.writes && !next[1] ? each.lanes - 1 : 0;  // of lanes that write one place, the last wins
            streams.push_back({each.pattern, i64(next[1]), each.size, each.lanes - lost,
                               i64(next[0]), i64(next[2]), i64(next[3]), i64(next[4]), lost});
            next += 5;
        }
        i64 most = pipe_words / std::max(routine.sums_per_pass, 1);
        while (passes) {
            i64 tile = next_tile(streams, routine, std::min(passes, most)), each = routine.repeats ? tile : 1;
            std::vector<i64> first_rows = place(streams, routine, tile);
            for (i64 done = 0; done < tile; done += each) {
                std::vector<short> slots(1, short(each));
                for (size_t i = 0; i < streams.size(); ++i) {
                    slots.push_back(short(first_rows[i] + (streams[i].pattern == Moving ? done : 0)));
                    slots.push_back(short(first_rows[i] - streams[i].first()));
                }
                slots.insert(slots.end(), next, operands.end());
                queue(number, slots);
            }
            if (steps.size() >= 1024) flush();
            for (Stream &stream : streams) stream.address += stream.pattern == Moving ? tile * stream.stride : 0;
            passes -= tile;
        }
    }

    u64 receive() {
        if (sums.empty()) flush();
        u64 word = sums.front();
        sums.pop_front();
        return word;
    }

    u64 least(u64 indices, u64 mask, i64 count, i64 stride, i64 pitch) {
        i64 best = INT64_MAX;
        for (i64 lane = 0; lane < count; ++lane)
            if (load(mask + lane, 1)) best = std::min(best, extend(load(indices + 4 * lane, 4), 32) * stride + lane * pitch);
        return best == INT64_MAX ? 8 : best;
    }

    void indexed(u64 base, u64 indices, u64 mask, i64 count, i64 stride, i64 pitch, i64 size, u64 vector, bool stores) {
        for (i64 lane = 0; lane < count; ++lane)
            if (load(mask + lane, 1)) {
                u64 own = vector + lane * size, other = base + extend(load(indices + 4 * lane, 4), 32) * stride + lane * pitch;
                store(stores ? other : own, load(stores ? own : other, size), size);
            }
    }

    u64 load(u64 address, int size) {
        u64 value = 0;
        std::memcpy(&value, claim(address, size, false), size);
        return value;
    }
    void store(u64 address, u64 value, int size) { std::memcpy(claim(address, size, true), &value, size); }
    void fill(u64 to, u64 byte, u64 size) {
        if (size) std::memset(claim(to, size, true), int(byte), size);
    }
    void copy(u64 to, u64 from, u64 size) {
        if (size) std::memmove(claim(to, size, true), claim(from, size, false), size);
    }

    // Wait for the lanes, and bring the host's memory up to date.
    void settle() {
        if (busy) {
            queue(1, {1});
            flush();
            sums.pop_back();
            busy = false;
        }
        for (auto run = dirty.begin(); run != dirty.end();) {
            i64 first = run->first, count = run_length(dirty, first);
            std::vector<uint16_t> data(count * lanes);
            connexGlobal->readDataFromConnex(data.data(), count, first);
            for (i64 row = 0; row < count; ++row, ++run) {
                const Piece &piece = run->second;
                for (i64 i = 0; i < piece.lanes; ++i)
                    std::memcpy(piece.element(i), &data[row * lanes + piece.first_lane + i], piece.size);
            }
        }
        dirty.clear();
    }

  private:
    struct Entry {
        Piece piece;
        i64 row;
    };

    const i64 lanes, rows;
    const Routine *const routines;
    Send *const send;
    std::map<i64, Entry> directory;  // by start
    std::map<i64, Piece> dirty;      // by row; a dirty piece overlaps no other
    std::map<i64, std::vector<uint16_t>> uploads;
    std::vector<Step> steps;
    std::deque<uint32_t> sums;
    i64 free_row = 0, longest = 0, sums_due = 0;
    bool started = false, busy = false;

    template <class Map> static i64 run_length(const Map &by_row, i64 first) {
        i64 count = 1;
        while (by_row.count(first + count)) ++count;
        return count;
    }

    // A row is a copy, so no later pass of a tile may touch, through another row, what an earlier one writes.
    i64 next_tile(const std::vector<Stream> &streams, const Routine &routine, i64 wanted) const {
        i64 needed = 0, moving = 0;
        for (auto each = streams.begin(); each != streams.end(); ++each)
            if (std::find(streams.begin(), each, *each) == each) needed += each->rows(1), moving += each->pattern == Moving;
        if (needed > rows)
            throw "a gather or scatter needs " + std::to_string(needed) + " rows at once, but the local store has " +
                std::to_string(rows);
        i64 passes = std::min<i64>({wanted, 1024, moving ? 1 + (rows - needed) / moving : wanted});
        for (size_t i = 0; i < streams.size(); ++i)
            for (size_t j = 0; routine.accesses[i].writes && j < streams.size(); ++j) {
                const Stream &written = streams[i], &other = streams[j];
                if (j > i && !(written.single_pass() == other.single_pass()) && written.hull(1).overlaps(other.hull(1)))
                    throw std::string("two arrays of a loop overlap within one vector");
                if ((written == other && written.pattern != Moving) || !written.hull(passes).overlaps(other.hull(passes)))
                    continue;
                if (written.pattern != Moving || other.pattern != Moving || other.stride != written.stride) passes = 1;
                for (i64 later = 1; later < passes; ++later)
                    if (written.piece(0).overlaps(other.piece(later))) passes = later;
            }
        return passes;
    }

    // Give each stream a run of rows with current data, and note those that the launch will change.
    std::vector<i64> place(std::vector<Stream> streams, const Routine &routine, i64 passes) {
        std::map<Stream, i64> found;  // the first row, or -1
        std::vector<Piece> missing;
        for (Stream &stream : streams) {
            if (passes == 1) stream = stream.single_pass();
            if (!found.count(stream) && (found[stream] = find(stream, passes)) < 0)
                for (i64 i = 0; i < stream.rows(passes); ++i) missing.push_back(stream.piece(i));
        }
        if (free_row + i64(missing.size()) > rows) {
            settle();
            directory.clear();
            free_row = 0;
            for (auto &each : found) each.second = -1;
        }
        for (const Piece &piece : missing)
            if (is_stale_on_host(piece)) settle();
        std::vector<i64> first_rows;
        for (size_t i = 0; i < streams.size(); ++i) {
            const Stream &stream = streams[i];
            if (found[stream] < 0) {
                found[stream] = free_row;
                for (i64 k = 0; k < stream.rows(passes); ++k, ++free_row)
                    if (!routine.accesses[i].writes || stream.pattern == Table) upload(stream.piece(k), free_row);
            }
            first_rows.push_back(found[stream]);
        }
        for (size_t i = 0; i < streams.size(); ++i)
            for (i64 k = 0; routine.accesses[i].writes && k < streams[i].rows(passes); ++k) {
                Piece piece = dirty[first_rows[i] + k] = streams[i].piece(k);
                forget(piece);
                add(piece, first_rows[i] + k);
            }
        return first_rows;
    }

    i64 find(const Stream &stream, i64 passes) const {
        i64 first = -1;
        for (i64 i = 0; i < stream.rows(passes); ++i) {
            auto entry = directory.find(stream.piece(i).start);
            if (entry == directory.end() || !(entry->second.piece == stream.piece(i))) return -1;
            if (!i) first = entry->second.row;
            if (entry->second.row != first + i) return -1;
        }
        return first;
    }

    std::vector<Entry> overlapping(const Piece &piece) const {
        std::vector<Entry> entries;
        for (auto each = directory.upper_bound(piece.start - longest); each != directory.end() && each->first < piece.end(); ++each)
            if (each->second.piece.overlaps(piece)) entries.push_back(each->second);
        return entries;
    }

    bool is_stale_on_host(const Piece &piece) const {
        if (!dirty.empty())
            for (const Entry &entry : overlapping(piece))
                if (dirty.count(entry.row)) return true;
        return false;
    }

    void add(const Piece &piece, i64 row) {
        if (!piece.lanes) return;
        directory[piece.start] = {piece, row};
        longest = std::max(longest, piece.end() - piece.start);
    }

    void forget(const Piece &piece) {
        for (const Entry &entry : overlapping(piece)) directory.erase(entry.piece.start);
    }

    // Before scalar code touches memory.
    char *claim(u64 address, u64 size, bool writing) {
        Piece piece = {i64(address), 0, i64(size), 1, 0, 0};
        if (is_stale_on_host(piece)) settle();
        if (writing) forget(piece);
        return at(address);
    }

    void upload(const Piece &piece, i64 row) {
        uint16_t last = 0;  // idle lanes repeat it, so that what is known of a constant's range holds for them too
        if (piece.lanes) std::memcpy(&last, piece.element(piece.lanes - 1), piece.size);
        std::vector<uint16_t> &data = uploads[row] = std::vector<uint16_t>(lanes, last);
        for (i64 i = 0; i < piece.lanes; ++i) std::memcpy(&data[piece.first_lane + i], piece.element(i), piece.size);
        add(piece, row);
    }

    void queue(int number, const std::vector<short> &slots) {
        if (!started) steps.push_back({0, {1}});
        i64 sent = routines[number].sums_per_pass * slots[0];
        if (sums_due + sent > pipe_words) flush();
        steps.push_back({number, slots});
        sums_due += sent;
        started = busy = true;
    }

    void flush() {
        for (auto run = uploads.begin(); run != uploads.end();) {
            i64 first = run->first, count = run_length(uploads, first);
            std::vector<uint16_t> data;
            for (i64 row = 0; row < count; ++row, ++run) data.insert(data.end(), run->second.begin(), run->second.end());
            connexGlobal->writeDataToConnex(data.data(), count, first);
        }
        send(steps);
        for (; sums_due; --sums_due) sums.push_back(connexGlobal->readReduction());
        uploads.clear();
        steps.clear();
    }
};

}  // namespace relower
}  // namespace

#endif  // RELOWER_RUNTIME
