/* Redirects the calls that the objects loaded so far make to a function of the C library, by rewriting their tables of
 * imports. A library that is loaded late cannot interpose in the usual way. */
#include "private.h"

#if defined(__GLIBC__) && (defined(__x86_64__) || defined(__aarch64__))

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __x86_64__
enum { CALLED = R_X86_64_JUMP_SLOT, REFERRED_TO = R_X86_64_GLOB_DAT };
#define WATCH "endbr64\npush %rdi\npush %rsi\npush %rsi\ncall graft_before_dlsym\npop %rsi\npop %rsi\npop %rdi\njmp dlsym@PLT\n"
#else
enum { CALLED = R_AARCH64_JUMP_SLOT, REFERRED_TO = R_AARCH64_GLOB_DAT };
#define WATCH "hint 34\nstp x0, x1, [sp, -32]!\nstr x30, [sp, 16]\nbl graft_before_dlsym\nldr x30, [sp, 16]\nldp x0, x1, [sp], 32\nb dlsym\n"
#endif

/* dlsym looks at its return address, so it must be jumped to, which C cannot promise. */
__asm__(".pushsection .text\n.balign 16\n.globl graft_watched_dlsym\n.hidden graft_watched_dlsym\n"
        ".type graft_watched_dlsym, %function\ngraft_watched_dlsym:\n" WATCH ".popsection");

struct object {
    const graft_redirection *list;
    unsigned long long loads; /* that are known to have finished */
    uintptr_t base, protected_from, protected_to;
    const Elf64_Sym *symbols;
    const char *names;
};

static void rewrite(const struct object *o, uintptr_t slot, void (*to)(void)) {
    uintptr_t size = (uintptr_t)sysconf(_SC_PAGESIZE), page = slot & -size;
    if (*(void (**)(void))slot == to) return;
    bool protected = page >= (o->protected_from & -size) && page < (o->protected_to & -size);
    if (protected && mprotect((void *)page, size, PROT_READ | PROT_WRITE)) return;
    *(void (*volatile *)(void))slot = to;
    if (protected) mprotect((void *)page, size, PROT_READ);
}

static void scan(const struct object *o, uintptr_t table, size_t size) {
    const Elf64_Rela *r = (const Elf64_Rela *)table;
    for (size_t left = table ? size / sizeof *r : 0; left > 0; left--, r++) {
        if (ELF64_R_TYPE(r->r_info) != CALLED && ELF64_R_TYPE(r->r_info) != REFERRED_TO) continue;
        const Elf64_Sym *symbol = &o->symbols[ELF64_R_SYM(r->r_info)];
        for (size_t i = 0; o->list[i].name && symbol->st_shndx == SHN_UNDEF; i++)
            if (!strcmp(o->names + symbol->st_name, o->list[i].name)) rewrite(o, o->base + r->r_offset, o->list[i].to);
    }
}

static int visit(struct dl_phdr_info *info, size_t size, void *blank) {
    struct object o = *(struct object *)blank;
    const Elf64_Dyn *dynamic = NULL;
    uintptr_t value[DT_JMPREL + 1] = {0};
    (void)size;
    if (info->dlpi_adds != o.loads) return 1;
    o.base = info->dlpi_addr;
    for (const Elf64_Phdr *p = info->dlpi_phdr; p < info->dlpi_phdr + info->dlpi_phnum; p++) {
        uintptr_t from = o.base + p->p_vaddr;
        if (p->p_type == PT_LOAD && (uintptr_t)graft_name - from < p->p_memsz) return 0; /* we call the real ones */
        if (p->p_type == PT_DYNAMIC && p->p_flags & PF_W) dynamic = (const Elf64_Dyn *)from; /* not the vDSO's */
        if (p->p_type == PT_GNU_RELRO) o.protected_from = from, o.protected_to = from + p->p_memsz;
    }
    if (!dynamic) return 0;
    for (; dynamic->d_tag != DT_NULL; dynamic++) /* glibc has already added the base to these */
        if (dynamic->d_tag > 0 && dynamic->d_tag <= DT_JMPREL) value[dynamic->d_tag] = dynamic->d_un.d_val;
    o.symbols = (const Elf64_Sym *)value[DT_SYMTAB];
    o.names = (const char *)value[DT_STRTAB];
    scan(&o, value[DT_JMPREL], value[DT_PLTRELSZ]);
    scan(&o, value[DT_RELA], value[DT_RELASZ]);
    return 0;
}

static int count_loads(struct dl_phdr_info *info, size_t size, void *loads) {
    (void)size;
    *(unsigned long long *)loads = info->dlpi_adds;
    return 1;
}

/* An object is listed before the loader has relocated it, and must be left alone until then. dladdr waits for a load that
 * another thread has begun, and no more can be listed during a walk. */
bool graft_redirect(const graft_redirection *list) {
    static atomic_ullong redirected;
    struct object blank = {.list = list};
    do {
        dl_iterate_phdr(count_loads, &blank.loads);
        if (blank.loads == redirected) return false;
        dladdr(graft_name, &(Dl_info){0});
    } while (dl_iterate_phdr(visit, &blank));
    redirected = blank.loads;
    return true;
}

#else

bool graft_redirect(const graft_redirection *list) { return (void)list, false; }
void graft_watched_dlsym(void) {}

#endif
