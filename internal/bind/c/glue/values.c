/* C's values, written for Go, read from it, and freed. */
#include "glue.h"

#include <stdlib.h>

typedef graft_bytes list; /* all lists are laid out as this one is */

typedef struct {
    const void *keys, *values;
    size_t length;
} map;

typedef struct {
    size_t size, alignment;
    bool flat;
} layout;

static layout *layouts; /* of structs and arrays, by type */

static size_t aligned(size_t offset, size_t alignment) { return (offset + alignment - 1) / alignment * alignment; }

static layout layout_of(const graft_type *t) {
    if (t->fixed || t->kind == GRAFT_STRUCT) return layouts[t->index];
    switch (t->kind) {
    case GRAFT_BOOL: return (layout){1, 1, true};
    case GRAFT_INT: case GRAFT_UINT: case GRAFT_FLOAT: case GRAFT_DURATION: return (layout){t->bits / 8u, t->bits / 8u, true};
    case GRAFT_TIME: return (layout){sizeof(graft_time), 8, true};
    case GRAFT_STRING: case GRAFT_FAULT: return (layout){sizeof(graft_string), 8, false};
    case GRAFT_BYTES: case GRAFT_LIST: return (layout){sizeof(list), 8, false};
    case GRAFT_MAP: return (layout){sizeof(map), 8, false};
    case GRAFT_ANY: return (layout){sizeof(graft_value), 8, false};
    default: return (layout){sizeof(void *), 8, false};
    }
}

/* What is empty in Go has one unused member in C. */
static layout lay_out(const graft_type *t) {
    if (!(t->fixed || t->kind == GRAFT_STRUCT) || layouts[t->index].size) return layout_of(t);
    layout l = {0, 1, true};
    if (t->fixed) {
        l = t->item ? lay_out(t->item) : (layout){1, 1, true};
        l.size *= t->length ? t->length : 1;
    }
    for (uint32_t i = 0; i < t->field_count; i++) {
        layout field = lay_out(t->fields[i].type);
        l = (layout){aligned(l.size, field.alignment) + field.size, field.alignment > l.alignment ? field.alignment : l.alignment, l.flat && field.flat};
    }
    l.size = l.size ? aligned(l.size, l.alignment) : 1;
    return layouts[t->index] = l;
}

__attribute__((constructor)) static void import(void) {
    if (!(layouts = calloc(graft_type_count + 1, sizeof *layouts))) abort();
    for (uint32_t i = 0; i < graft_type_count; i++) lay_out(&graft_types[i]);
    graft_import();
}

size_t graft_c_size(const graft_type *t) { return layout_of(t).size; }
bool graft_c_flat(const graft_type *t) { return layout_of(t).flat; }

/* Returns where a field is, and moves *end past it. */
static size_t next_field(const graft_field *f, size_t *end) {
    layout l = layout_of(f->type);
    size_t offset = aligned(*end, l.alignment);
    *end = offset + l.size;
    return offset;
}

static bool put_length(graft_call *c, const void *data, size_t length) {
    if (!data && length) return graft_problem(c, "it is NULL, with a length of %zu", length);
    if (!data) graft_put32(c, c->frame.op == GRAFT_OP_CHECK ? 0 : GRAFT_NIL); /* as legacy's result, NULL is just empty */
    return true;
}

static bool put_span(graft_call *c, const void *data, size_t length) {
    if (data) graft_put_bytes(c, data, length);
    return put_length(c, data, length);
}

static bool put_entries(graft_call *c, const graft_type *t, const char *keys, const char *items, size_t count) {
    if (!items || (t->key && !keys)) return put_length(c, NULL, count);
    size_t key_size = t->key ? graft_c_size(t->key) : 0, size = graft_c_size(t->item);
    graft_put_count(c, count);
    for (size_t i = 0; i < count && !c->overflowed; i++)
        if ((t->key && !graft_c_put(c, t->key, keys + i * key_size)) || !graft_c_put(c, t->item, items + i * size)) return graft_within(c, "[%zu]", i);
    return true;
}

static bool put_container(graft_call *c, const graft_type *t, const void *value) {
    const list *l = value;
    const map *m = value;
    if (t->kind == GRAFT_MAP) return put_entries(c, t, m->keys, m->values, m->length);
    if (t->kind == GRAFT_LIST) return t->fixed ? put_entries(c, t, NULL, value, t->length) : put_entries(c, t, NULL, l->data, l->length);
    size_t end = 0;
    if (!t->field_count) graft_put8(c, 0);
    for (const graft_field *f = t->fields; f < t->fields + t->field_count; f++)
        if (!graft_c_put(c, f->type, (const char *)value + next_field(f, &end))) return graft_within(c, ".%s", f->name);
    return true;
}

bool graft_c_put(graft_call *c, const graft_type *t, const void *value) {
    const graft_string *text = value;
    const graft_value *any = value;
    const void *pointer;
    uint64_t bits = 0;
    bool done;
    switch (t->kind) {
    case GRAFT_BOOL: graft_put8(c, *(const bool *)value); return true;
    case GRAFT_FLOAT: graft_put_float(c, t->bits == 32 ? *(const float *)value : *(const double *)value); return true;
    case GRAFT_INT: case GRAFT_UINT: case GRAFT_DURATION: /* Go drops the high bits again, so a sign need not fill them */
        if (t->bits == 64) bits = *(const uint64_t *)value;
        else memcpy(&bits, value, t->bits / 8u);
        graft_put64(c, bits);
        return true;
    case GRAFT_TIME: graft_put(c, value, sizeof(graft_time)); return true;
    case GRAFT_FAULT:
        graft_put8(c, text->data != NULL);
        return !text->data || put_span(c, text->data, text->length);
    case GRAFT_STRING: case GRAFT_BYTES: return t->fixed ? put_span(c, value, t->length) : put_span(c, text->data, text->length);
    case GRAFT_POINTER: case GRAFT_CALLBACK:
        memcpy(&pointer, value, sizeof pointer);
        graft_put8(c, pointer != NULL);
        return !pointer || t->kind == GRAFT_CALLBACK || graft_c_put(c, t->item, pointer);
    case GRAFT_HANDLE: case GRAFT_ITERATOR: graft_put(c, value, 8); return true; /* the pointer is the handle's number */
    case GRAFT_ANY:
        if ((unsigned)any->kind > GRAFT_IS_MAP) return graft_problem(c, "%d is not a kind of value", (int)any->kind);
        graft_put8(c, (uint8_t)any->kind);
        return any->kind == GRAFT_IS_NIL || graft_c_put(c, &graft_any_types[any->kind], &any->as);
    default:
        if (!graft_descend(c)) return false;
        done = put_container(c, t, value);
        c->depth--;
        return done;
    }
}

static bool get_span(graft_call *c, graft_string *to) {
    graft_span bytes = graft_get_bytes(c);
    char *data = malloc(bytes.length + 1);
    if (!data) return false;
    memcpy(data, bytes.data, bytes.length);
    data[bytes.length] = 0;
    *to = (graft_string){data, bytes.length};
    return true;
}

static bool get_entries(graft_call *c, const graft_type *t, void *value) {
    size_t count = graft_get_count(c), key_size = t->key ? graft_c_size(t->key) : 0, size = graft_c_size(t->item);
    char *keys = t->key ? calloc(count + 1, key_size) : NULL, *items = t->fixed ? value : calloc(count + 1, size);
    if (!items || (t->key && !keys)) {
        free(keys);
        free(items);
        return false;
    }
    if (t->key) *(map *)value = (map){keys, items, count};
    else if (!t->fixed) *(list *)value = (list){items, count, false};
    for (size_t i = 0; i < count; i++)
        if ((t->key && !graft_c_get(c, t->key, keys + i * key_size)) || !graft_c_get(c, t->item, items + i * size)) return false;
    return true;
}

bool graft_c_get(graft_call *c, const graft_type *t, void *value) {
    graft_value *any = value;
    size_t end = 0;
    uint64_t bits;
    switch (t->kind) {
    case GRAFT_BOOL: *(bool *)value = graft_get8(c); return true;
    case GRAFT_FLOAT:
        if (t->bits == 32) *(float *)value = (float)graft_get_float(c);
        else *(double *)value = graft_get_float(c);
        return true;
    case GRAFT_INT: case GRAFT_UINT: case GRAFT_DURATION:
        bits = graft_get64(c);
        if (t->bits == 64) *(uint64_t *)value = bits;
        else memcpy(value, &bits, t->bits / 8u);
        return true;
    case GRAFT_TIME: graft_get(c, value, sizeof(graft_time)); return true;
    case GRAFT_FAULT: return !graft_get8(c) || get_span(c, value);
    case GRAFT_STRING: case GRAFT_BYTES:
        if (!t->fixed) return get_span(c, value);
        graft_span bytes = graft_get_bytes(c);
        memcpy(value, bytes.data, bytes.length < t->length ? bytes.length : t->length);
        return true;
    case GRAFT_LIST: case GRAFT_MAP: return get_entries(c, t, value);
    case GRAFT_POINTER: return !graft_get8(c) || ((*(void **)value = calloc(1, graft_c_size(t->item))) && graft_c_get(c, t->item, *(void **)value));
    case GRAFT_ANY:
        if (!(t = graft_get_any(c))) return true;
        any->kind = (enum graft_value_kind)(t - graft_any_types);
        return graft_c_get(c, t, &any->as);
    case GRAFT_STRUCT:
        if (!t->field_count) graft_get8(c);
        for (const graft_field *f = t->fields; f < t->fields + t->field_count; f++)
            if (!graft_c_get(c, f->type, (char *)value + next_field(f, &end))) return false;
        return true;
    default: graft_get(c, value, 8); return true;
    }
}

static void free_each(const graft_type *t, const void *items, size_t count) {
    layout l = layout_of(t);
    for (size_t i = 0; !l.flat && i < count; i++) graft_c_free(t, (char *)items + i * l.size);
}

static void free_array(const graft_type *t, const void *items, size_t count) {
    if (items) free_each(t, items, count);
    free((void *)items);
}

void graft_c_free(const graft_type *t, void *value) {
    const list *l = value;
    const map *m = value;
    graft_value *any = value;
    size_t end = 0;
    if (!value || graft_c_flat(t)) return;
    switch (t->kind) {
    case GRAFT_LIST: t->fixed ? free_each(t->item, value, t->length) : free_array(t->item, l->data, l->length); break;
    case GRAFT_MAP: free_array(t->key, m->keys, m->length), free_array(t->item, m->values, m->length); break;
    case GRAFT_POINTER: free_array(t->item, *(void **)value, 1); break;
    case GRAFT_ANY: if (any->kind != GRAFT_IS_NIL) graft_c_free(&graft_any_types[any->kind], &any->as); break;
    case GRAFT_HANDLE: case GRAFT_ITERATOR: if (*(void **)value) graft_release((uintptr_t)*(void **)value); break;
    case GRAFT_STRUCT:
        for (const graft_field *f = t->fields; f < t->fields + t->field_count; f++) graft_c_free(f->type, (char *)value + next_field(f, &end));
        break;
    default: free(*(void **)value);
    }
    memset(value, 0, graft_c_size(t));
}
