/* An extension that uses native memory in the ways that real ones do. It declares what it needs of Ruby, so that one
 * build serves every version. Each method takes Integers. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

typedef uintptr_t VALUE;
VALUE rb_define_module(const char *name);
void rb_define_singleton_method(VALUE object, const char *name, VALUE (*method)(VALUE, VALUE, VALUE), int arity);
void *rb_thread_call_without_gvl(void *(*work)(void *), void *data, void (*unblock)(void *), void *its_data);
void *ruby_xmalloc(size_t size);

struct order {
  size_t count, size;
};

static struct order order_of(VALUE count, VALUE size) { return (struct order){count >> 1, size >> 1}; }

/* It keeps the compiler from leaving out an allocation. */
static void *volatile last;

static void fill(void *block, size_t size) { last = memset(block, 1, size); }

__attribute__((noinline)) static void *leak_blocks(void *data) {
  const struct order *order = data;
  for (size_t i = 0; i < order->count; i++) fill(malloc(order->size), order->size);
  return NULL;
}

static VALUE leak(VALUE self, VALUE count, VALUE size) {
  struct order order = order_of(count, size);
  leak_blocks(&order);
  return self;
}

static VALUE leak_through_ruby(VALUE self, VALUE count, VALUE size) {
  struct order order = order_of(count, size);
  for (size_t i = 0; i < order.count; i++) fill(ruby_xmalloc(order.size), order.size);
  return self;
}

static VALUE leak_on_thread(VALUE self, VALUE count, VALUE size) {
  struct order order = order_of(count, size);
  pthread_t thread;
  pthread_create(&thread, NULL, leak_blocks, &order);
  pthread_join(thread, NULL);
  return self;
}

static VALUE leak_without_gvl(VALUE self, VALUE count, VALUE size) {
  struct order order = order_of(count, size);
  rb_thread_call_without_gvl(leak_blocks, &order, NULL, NULL);
  return self;
}

/* Large blocks of which only the first page is written, and half is read. */
static VALUE reserve(VALUE self, VALUE count, VALUE size) {
  struct order order = order_of(count, size);
  for (size_t i = 0; i < order.count; i++) {
    volatile char *block = last = calloc(order.size, 1);
    for (size_t at = 0; at < order.size / 2; at += 4096) block[0] = block[at];
  }
  return self;
}

/* Frees all blocks but one in 2,000. */
static VALUE leave_holes(VALUE self, VALUE count, VALUE size) {
  struct order order = order_of(count, size);
  void **newest = NULL;
  for (size_t i = 0; i < order.count; i++) {
    void **block = malloc(order.size);
    *block = newest;
    newest = block;
  }
  for (size_t i = 0; newest; i++) {
    void **block = newest;
    newest = *block;
    if (i % 2000 != 0) free(block);
  }
  return self;
}

/* Memory that no allocator knows of. */
static VALUE map(VALUE self, VALUE count, VALUE size) {
  struct order order = order_of(count, size);
  for (size_t i = 0; i < order.count; i++)
    fill(mmap(NULL, order.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), order.size);
  return self;
}

static void (*volatile free_in_variable)(void *) = free;
static void (*volatile free_from_start)(void *);

/* Allocates in every way, and frees in every way. Nothing leaks. */
__attribute__((noinline)) static void *churn_blocks(void *data) {
  const struct order *order = data;
  void (*const ways[])(void *) = {free, free_in_variable, free_from_start, (void (*)(void *))dlsym(RTLD_DEFAULT, "free")};
  for (size_t i = 0; i < order->count; i++) {
    void *blocks[] = {malloc(order->size),  calloc(order->size, 1),         realloc(malloc(8), order->size),
                      memalign(64, order->size), aligned_alloc(64, order->size), reallocarray(malloc(order->size), 2, order->size),
                      strdup("made by the C library"), NULL};
    if (posix_memalign(&blocks[7], 64, order->size) != 0) abort();
    for (size_t k = 0; k < sizeof blocks / sizeof *blocks; k++) ways[(i + k) % 4](last = blocks[k]);
  }
  return NULL;
}

static VALUE churn(VALUE self, VALUE count, VALUE size) {
  struct order order = order_of(count, size);
  churn_blocks(&order);
  return self;
}

static atomic_int is_stopping;

/* Keeps its arena's lists changing, and its heap growing and shrinking. */
static void *stir(void *data) {
  enum { KEPT = 512 };
  void *kept[KEPT] = {0};
  for (unsigned seed = 1; !is_stopping;) {
    for (size_t i = 0; i < KEPT; i++) kept[i] = malloc(rand_r(&seed) % (size_t)data + 1);
    for (size_t i = 0; i < KEPT; i++) free(kept[i * 7 % KEPT]);
  }
  return NULL;
}

/* Starts threads that run until the process ends, or until it is called with a count of 0. */
static VALUE stir_on_threads(VALUE self, VALUE count, VALUE size) {
  struct order order = order_of(count, size);
  is_stopping = order.count == 0;
  for (size_t i = 0; i < order.count; i++) {
    pthread_t thread;
    pthread_create(&thread, NULL, stir, (void *)order.size);
    pthread_detach(thread);
  }
  return self;
}

static VALUE trim(VALUE self, VALUE unused, VALUE pad) {
  malloc_trim(order_of(unused, pad).size);
  return self;
}

void Init_leaky(void) {
  VALUE module = rb_define_module("Leaky");
  free_from_start = free;
#define METHOD(name) rb_define_singleton_method(module, #name, name, 2)
  METHOD(leak);
  METHOD(leak_through_ruby);
  METHOD(leak_on_thread);
  METHOD(leak_without_gvl);
  METHOD(reserve);
  METHOD(leave_holes);
  METHOD(map);
  METHOD(churn);
  METHOD(stir_on_threads);
  METHOD(trim);
}
