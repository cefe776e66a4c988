/* An extension that does what can trip a sampler of malloc. Built with -DPLUGIN it is a library for that to load. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef PLUGIN

static void *block;

/* With GATE set, its loading lasts until the program removes that file. */
__attribute__((constructor)) static void begin(void) {
  const char *gate = getenv("GATE");
  block = malloc(100);
  if (gate) close(mkstemp((char[]){"waiting-XXXXXX"}));
  while (gate && access(gate, F_OK) == 0) usleep(1000);
}

void end(void) { free(block); }

#else

typedef uintptr_t VALUE;
void rb_define_global_function(const char *name, VALUE (*function)(VALUE), int arity);
void *rb_thread_call_without_gvl(void *(*work)(void *), void *data, void (*unblock)(void *), void *its_data);

static void *volatile last;
static _Atomic int is_released, waiting;

static void wait_for_release(void) {
  waiting++;
  while (!is_released) usleep(1000);
}

static VALUE count_waiting(VALUE self __attribute__((unused))) { return (VALUE)waiting << 1 | 1; }

static VALUE release(VALUE self) {
  is_released = 1;
  return self;
}

static void destroy(void *unused __attribute__((unused))) {
  wait_for_release();
  for (int i = 0; i < 8; i++) free(last = malloc(1 << 20));
  waiting--;
}

static VALUE allocate_after_this_thread(VALUE self) {
  pthread_key_t key;
  pthread_key_create(&key, destroy);
  pthread_setspecific(key, &key);
  return self;
}

/* It gives up after a second, since an unwinder in the parent may be waiting for the same lock. */
static int stay(struct dl_phdr_info *info, size_t size, void *data) {
  waiting++;
  for (int i = 0; i < 1000 && !is_released; i++) usleep(1000);
  return info || size || data;
}

static void *list_objects(void *data) {
  dl_iterate_phdr(stay, data);
  return NULL;
}

static VALUE hold_loaders_list(VALUE self) {
  pthread_t thread;
  pthread_create(&thread, NULL, list_objects, NULL);
  return self;
}

static void *open_plugin(void *unused __attribute__((unused))) { return dlopen("./plugin.so", RTLD_LAZY | RTLD_DEEPBIND); }

static void *plugin;

static VALUE load_plugin(VALUE self) {
  plugin = rb_thread_call_without_gvl(open_plugin, NULL, NULL, NULL);
  return self;
}

static VALUE end_plugin(VALUE self) {
  ((void (*)(void))dlsym(plugin, "end"))();
  return self;
}

static void *leak_and_wait(void *data) {
  for (int i = 0; i < 4000; i++) last = memset(malloc(4000), 1, 4000);
  wait_for_release();
  return data;
}

static VALUE leak_in_long_call(VALUE self) {
  rb_thread_call_without_gvl(leak_and_wait, NULL, NULL, NULL);
  return self;
}

/* C++'s aligned new and sized delete, where an allocator has its own. */
static VALUE new_and_delete(VALUE self) {
  static void *blocks[4000];
  void *(*make)(size_t, size_t) = (void *(*)(size_t, size_t))dlsym(RTLD_DEFAULT, "_ZnwmSt11align_val_t");
  void (*drop)(void *, size_t, size_t) = (void (*)(void *, size_t, size_t))dlsym(RTLD_DEFAULT, "_ZdlPvmSt11align_val_t");
  for (int i = 0; make && i < 4000; i++) blocks[i] = make(4096, 64);
  for (int i = 0; make && i < 4000; i++) drop(blocks[i], 4096, 64);
  return self;
}

void Init_hazards(void) {
#define FUNCTION(name) rb_define_global_function(#name, name, 0)
  FUNCTION(count_waiting);
  FUNCTION(release);
  FUNCTION(allocate_after_this_thread);
  FUNCTION(hold_loaders_list);
  FUNCTION(load_plugin);
  FUNCTION(end_plugin);
  FUNCTION(leak_in_long_call);
  FUNCTION(new_and_delete);
}

#endif
