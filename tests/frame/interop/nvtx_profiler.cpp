// The least that NVTX accepts as a profiler. It prints the ranges of the domain "colops".
#include <stdio.h>
#include <string.h>

struct Attributes {
  char before[40];
  const char* message;
};

struct Callbacks {
  size_t size;
  int (*functions_of)(int module, void**** table, unsigned* count);
};

static const char* copy(const char* name) { return strdup(name); }
static const char* copy_in_domain(const char*, const char* text) { return strdup(text); }
static int push(const char* domain, const Attributes* range) {
  return strcmp(domain, "colops") || puts(range->message);
}
static int pop(const char* domain) { return strcmp(domain, "colops") || puts("end"); }

extern "C" int InitializeInjectionNvtx2(const Callbacks* (*table_of)(unsigned)) {
  enum { CALLBACKS = 1, DOMAINS = 5, PUSH = 4, POP = 5, REGISTER_STRING = 10, CREATE_DOMAIN = 12 };
  void*** table;
  unsigned count;
  if (!table_of(CALLBACKS)->functions_of(DOMAINS, &table, &count)) return 0;
  *table[PUSH] = (void*)push, *table[POP] = (void*)pop;
  *table[REGISTER_STRING] = (void*)copy_in_domain, *table[CREATE_DOMAIN] = (void*)copy;
  return 1;
}
