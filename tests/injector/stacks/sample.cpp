// sample.h's sample_run in C++, for the tests that compile it in several ways.
#include <cstdint>

extern "C" {
uint32_t sample_lines[3];
}

#define AT(index, call) (sample_lines[index] = __LINE__, call)

namespace model
{
template <typename T> struct Pool {
    __attribute__((always_inline)) T reserve(T (*callback)())
    {
        volatile T result = AT(0, callback());
        return result;
    }
};

__attribute__((noinline)) uint32_t forward(uint32_t (*callback)())
{
    volatile uint32_t result = AT(1, Pool<uint32_t>().reserve(callback));
    return result;
}
} // namespace model

extern "C" uint32_t sample_run(uint32_t (*callback)())
{
    volatile uint32_t result = AT(2, model::forward(callback));
    return result;
}
