/* An extension that collects or allocates with just so many bytes of machine stack left. Ruby code cannot get so close. */
#include <alloca.h>
#include <stdint.h>
#include <stdio.h>

typedef uintptr_t VALUE;
void rb_define_global_function(const char *name, VALUE (*function)(VALUE, VALUE), int arity);
long rb_num2long(VALUE number);
VALUE rb_ary_new(void);
size_t rb_gc_count(void);
void rb_gc(void);
void *ruby_xmalloc(size_t size);
void ruby_xfree(void *block);

/* A fiber's stack is a mapping of its own, above its guard page. */
static uintptr_t mapping_start(uintptr_t address) {
  unsigned long start = 0, end = 0;
  FILE *maps = fopen("/proc/self/maps", "r");
  while (fscanf(maps, "%lx-%lx%*[^\n]", &start, &end) == 2 && end <= address) continue;
  fclose(maps);
  return start;
}

static VALUE run_with(VALUE bytes, void (*work)(void)) {
  uintptr_t here = (uintptr_t)alloca(16);
  volatile char *filler = alloca(here - mapping_start(here) - rb_num2long(bytes));
  filler[0] = 0;
  work();
  filler[0] = 1;
  return bytes;
}

/* That takes in a whole cycle, with each step of its lazy sweep. */
static void allocate_until_second_cycle(void) {
  for (size_t last = rb_gc_count() + 2; rb_gc_count() < last;) rb_ary_new();
}

static void take_and_free_blocks(void) {
  for (int count = 0; count < 100; count++) ruby_xfree(ruby_xmalloc(5000));
}

static VALUE collect_with(__attribute__((unused)) VALUE self, VALUE bytes) { return run_with(bytes, rb_gc); }

static VALUE allocate_with(__attribute__((unused)) VALUE self, VALUE bytes) {
  return run_with(bytes, allocate_until_second_cycle);
}

static VALUE malloc_with(__attribute__((unused)) VALUE self, VALUE bytes) {
  return run_with(bytes, take_and_free_blocks);
}

void Init_stack_end(void) {
  rb_define_global_function("collect_with", collect_with, 1);
  rb_define_global_function("allocate_with", allocate_with, 1);
  rb_define_global_function("malloc_with", malloc_with, 1);
}
