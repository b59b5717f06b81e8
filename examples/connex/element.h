// Build with -DI16, -DI32 or -DHALF. Integers are unsigned where they may wrap.
#if defined(I16)
typedef short element;
typedef unsigned short wrapping;
#elif defined(I32)
typedef int element;
typedef unsigned wrapping;
#elif defined(HALF)
typedef _Float16 element;
typedef _Float16 wrapping;
#pragma clang fp reassociate(on)  // lanes cannot be added in order
#else
#error "define I16, I32 or HALF"
#endif
