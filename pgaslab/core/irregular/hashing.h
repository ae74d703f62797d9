/* One thread's part of a hash map: open addressing, with linear probing.
 *
 * A slot is a key's words and then its value's. A key of zeros marks an empty slot, so the key
 * that really is zero has a slot of its own after the others, whose first word is 1 while it is in
 * use. The low half of a key's hash picks its thread, and the high bits its slot. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include "vectorised.h"

#define INLINE static inline __attribute__((always_inline))

enum { PROBES_AHEAD = 64 };

typedef struct {
    uint64_t *slots;
    size_t key_words, slot_words;
    size_t capacity, used; /* a power of two; at most five eighths of it */
} Slots;

/* Not every NumPy asks for them for an array of zeros. */
static void prefer_huge_pages(char *start, size_t nbytes) {
#ifdef MADV_HUGEPAGE
    size_t huge = 2 << 20, skip = -(uintptr_t)start & (huge - 1);
    if (nbytes >= skip + huge) madvise(start + skip, nbytes - skip, MADV_HUGEPAGE);
#endif
}

/* Every bit of the key reaches every bit of the hash, so regular keys spread as random ones do. */
INLINE uint64_t hash_key(const uint64_t *key, size_t words) {
    uint64_t hash = 0x2545F4914F6CDD1DULL;
    for (size_t w = 0; w < words; w++) {
        hash ^= key[w];
        hash = (hash ^ hash >> 32) * 0x9E3779B97F4A7C15ULL;
        hash = (hash ^ hash >> 29) * 0xD6E8FEB86659FD93ULL;
        hash ^= hash >> 32;
    }
    return hash;
}

INLINE int is_zero(const uint64_t *key, size_t words) {
    uint64_t any = 0;
    for (size_t w = 0; w < words; w++) any |= key[w];
    return !any;
}

INLINE int same_key(const uint64_t *a, const uint64_t *b, size_t words) {
    uint64_t differ = 0;
    for (size_t w = 0; w < words; w++) differ |= a[w] ^ b[w];
    return !differ;
}

INLINE size_t home_slot(const Slots *t, const uint64_t *key, size_t words) {
    return hash_key(key, words) >> (__builtin_clzll(t->capacity) + 1);
}

VECTORISED static void find_owners(const uint64_t *keys, size_t words, size_t count, uint32_t n,
                                   int32_t *restrict threads) {
    if (words == 1)
        for (size_t k = 0; k < count; k++) threads[k] = (hash_key(keys + k, 1) & UINT32_MAX) * n >> 32;
    else
        for (size_t k = 0; k < count; k++)
            threads[k] = (hash_key(keys + k * words, words) & UINT32_MAX) * n >> 32;
}

/* Keep the least hash that falls in each of 2**bits classes. Many different keys make them small. */
static void sketch_keys(const uint64_t *keys, size_t words, size_t count, int bits, uint32_t *restrict least) {
    for (size_t k = 0; k < count; k++) {
        uint64_t hash = words == 1 ? hash_key(keys + k, 1) : hash_key(keys + k * words, words);
        uint32_t *kept = least + (hash >> (64 - bits));
        if (__builtin_expect((uint32_t)hash < *kept, 0)) *kept = hash;
    }
}

/* A search often runs on into the next cache line. */
INLINE void prefetch_slot(const Slots *t, size_t at) {
    __builtin_prefetch(t->slots + at * t->slot_words);
    __builtin_prefetch(t->slots + at * t->slot_words + 8);
}

INLINE size_t probe_keys(Slots t, const uint64_t *keys, size_t words, size_t count, int inserting,
                         int64_t *restrict places) {
    size_t added = 0;
    for (size_t k = 0; k < count; k++) places[k] = home_slot(&t, keys + k * words, words);
    for (size_t k = 0; k < count && k < PROBES_AHEAD; k++) prefetch_slot(&t, places[k]);
    for (size_t k = 0; k < count; k++) {
        const uint64_t *key = keys + k * words;
        if (k + PROBES_AHEAD < count) prefetch_slot(&t, places[k + PROBES_AHEAD]);
        if (__builtin_expect(is_zero(key, words), 0)) {
            uint64_t *in_use = t.slots + t.capacity * t.slot_words;
            if (inserting && !*in_use) *in_use = 1, added++;
            places[k] = *in_use ? (int64_t)t.capacity : -1;
            continue;
        }
        size_t at = places[k];
        uint64_t *slot = t.slots + at * t.slot_words;
        if (same_key(slot, key, words)) continue;
        while (!same_key(slot, key, words) & !is_zero(slot, words)) {
            at = (at + 1) & (t.capacity - 1);
            slot = t.slots + at * t.slot_words;
        }
        int is_new = is_zero(slot, words);
        places[k] = inserting || !is_new ? (int64_t)at : -1;
        if (inserting) {
            added += is_new;
            for (size_t w = 0; w < words; w++) slot[w] = key[w];
        }
    }
    return added;
}

/* Find each key's slot, or -1. When `inserting`, there must be room for all of them. */
VECTORISED static void find_slots(Slots *t, const uint64_t *keys, size_t count, int inserting,
                                  int64_t *places) {
    if (t->key_words > 1) t->used += probe_keys(*t, keys, t->key_words, count, inserting, places);
    else if (inserting) t->used += probe_keys(*t, keys, 1, count, 1, places);
    else probe_keys(*t, keys, 1, count, 0, places);
}

INLINE void rehash_words(Slots from, Slots to, size_t words, size_t slot_words) {
    for (size_t k = 0; k < from.capacity; k++) {
        const uint64_t *slot = from.slots + k * slot_words;
        if (is_zero(slot, words)) continue;
        size_t at = home_slot(&to, slot, words);
        while (!is_zero(to.slots + at * slot_words, words)) at = (at + 1) & (to.capacity - 1);
        memcpy(to.slots + at * slot_words, slot, 8 * slot_words);
    }
    memcpy(to.slots + to.capacity * slot_words, from.slots + from.capacity * slot_words, 8 * slot_words);
}

/* Move all entries into empty slots. They are nearly in order of their hashes, and stay so. */
static void rehash(Slots from, Slots to) {
    if (from.slot_words == 2) rehash_words(from, to, 1, 2);
    else rehash_words(from, to, from.key_words, from.slot_words);
}

/* Empty a slot, and move back the entries whose search would now end too soon. */
static void empty_slot(Slots *t, size_t gap) {
    size_t mask = t->capacity - 1, words = t->slot_words;
    for (size_t at = (gap + 1) & mask; gap < t->capacity; at = (at + 1) & mask) {
        const uint64_t *slot = t->slots + at * words;
        if (is_zero(slot, t->key_words)) break;
        if (((at - home_slot(t, slot, t->key_words)) & mask) >= ((at - gap) & mask)) {
            memcpy(t->slots + gap * words, slot, 8 * words);
            gap = at;
        }
    }
    memset(t->slots + gap * words, 0, 8 * words);
    t->used--;
}

/* List the slots in use, a few at a time from all over the table. In order of their hashes, the
 * keys would pile up at one end of a growing table that they were put into. */
static void list_slots(const Slots *t, int64_t *places) {
    size_t group = 8, step = ((size_t)(t->capacity / group * 0.6180339887) | 1) * group;
    if (t->slots[t->capacity * t->slot_words]) *places++ = t->capacity;
    for (size_t done = 0, at = 0; done < t->capacity; done += group, at = (at + step) & (t->capacity - 1))
        for (size_t k = at; k < at + group; k++)
            if (!is_zero(t->slots + k * t->slot_words, t->key_words)) *places++ = k;
}
