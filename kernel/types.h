/* Fixed-width types for code that compiles as BPF as well as in user programs. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int16_t s16;
typedef int32_t s32;
typedef int64_t s64;

#define OPW_INLINE static inline __attribute__((always_inline))

/* Keeps the compiler from reasoning about a value, where the verifier must see it as written. */
#define OPW_OPAQUE(value) __asm__ volatile("" : "+r"(value))
