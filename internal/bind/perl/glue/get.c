/* Go's values, read for Perl. */
#include "glue.h"

static int free_handle(pTHX_ SV *scalar, MAGIC *magic) {
    cell *c = (cell *)magic->mg_ptr;
    PERL_UNUSED_CONTEXT;
    PERL_UNUSED_ARG(scalar);
    if (--c->holders == 0) {
        if (c->id) graft_release(c->id);
        PerlMemShared_free(c);
    }
    return 0;
}

static int clone_handle(pTHX_ MAGIC *magic, CLONE_PARAMS *parameters) {
    PERL_UNUSED_CONTEXT;
    PERL_UNUSED_ARG(parameters);
    ((cell *)magic->mg_ptr)->holders++;
    return 0;
}

static const MGVTBL handle_magic = {.svt_free = free_handle, .svt_dup = clone_handle};

cell *cell_of(pTHX_ SV *value) {
    MAGIC *magic = SvROK(value) && SvOBJECT(SvRV(value)) ? mg_findext(SvRV(value), PERL_MAGIC_ext, &handle_magic) : NULL;
    PERL_UNUSED_CONTEXT;
    return magic ? (cell *)magic->mg_ptr : NULL;
}

static SV *get_handle(pTHX_ graft_call *c, const graft_type *t, const char *class) {
    uint64_t id = graft_get64(c);
    cell *made = id ? PerlMemShared_malloc(sizeof *made) : NULL;
    if (!made) return newSV(0);
    *made = (cell){id, t, 1};
    SV *scalar = newSV(0);
    sv_magicext(scalar, NULL, PERL_MAGIC_ext, &handle_magic, (char *)made, 0)->mg_flags |= MGf_DUP;
    return sv_bless(newRV_noinc(scalar), gv_stashpv(class, GV_ADD));
}

SV *get_text(pTHX_ graft_call *c) {
    graft_span text = graft_get_bytes(c);
    const U8 *at = (const U8 *)text.data, *end = at + text.length, *bad;
    if (!text.length || is_utf8_invariant_string(at, text.length)) return newSVpvn(text.data, text.length);
    SV *value = newSVpvn_utf8("", 0, true);
    for (; at < end && !is_c9strict_utf8_string_loc(at, (STRLEN)(end - at), &bad); at = bad + 1) {
        const char escape[] = {'\xED', (char)(0xB0 | *bad >> 6), (char)(0x80 | (*bad & 0x3F))}; /* U+DC00 + the byte */
        sv_catpvn_nomg(value, (const char *)at, (STRLEN)(bad - at));
        sv_catpvn_nomg(value, escape, sizeof escape);
    }
    sv_catpvn_nomg(value, (const char *)at, (STRLEN)(end - at));
    return value;
}

SV *get_hash(pTHX_ graft_call *c, const graft_type *t) {
    HV *hash = newHV();
    if (t->field_count > 7) hv_ksplit(hash, t->field_count);
    for (const graft_field *f = t->fields; f < t->fields + t->field_count; f++)
        (void)hv_store(hash, f->name, (I32)f->name_length, get_value(aTHX_ c, f->type), 0);
    return newRV_noinc((SV *)hash);
}

static SV *get_list(pTHX_ graft_call *c, const graft_type *item) {
    AV *array = newAV();
    uint32_t count = graft_get_count(c);
    if (count) av_extend(array, count - 1);
    for (; count > 0; count--) av_push(array, get_value(aTHX_ c, item));
    return newRV_noinc((SV *)array);
}

static SV *get_map(pTHX_ graft_call *c, const graft_type *t) {
    HV *hash = newHV();
    for (uint32_t left = graft_get_count(c); left > 0; left--) {
        SV *key = get_value(aTHX_ c, t->key);
        (void)hv_store_ent(hash, key, get_value(aTHX_ c, t->item), 0);
        SvREFCNT_dec(key);
    }
    return newRV_noinc((SV *)hash);
}

static SV *seconds(pTHX_ int64_t whole, int64_t nanoseconds) {
    return nanoseconds ? newSVnv((NV)(whole + nanoseconds / 1e9L)) : newSViv(whole);
}

SV *get_value(pTHX_ graft_call *c, const graft_type *t) {
    graft_span bytes;
    int64_t parts[3];
    switch (t->kind) {
    case GRAFT_BOOL: return newSVsv(graft_get8(c) ? &PL_sv_yes : &PL_sv_no);
    case GRAFT_INT: return newSViv((IV)graft_get64(c));
    case GRAFT_UINT: return newSVuv(graft_get64(c));
    case GRAFT_FLOAT: return newSVnv(graft_get_float(c));
    case GRAFT_DURATION:
        parts[0] = (int64_t)graft_get64(c);
        return seconds(aTHX_ parts[0] / 1000000000, parts[0] % 1000000000);
    case GRAFT_TIME:
        graft_get(c, parts, sizeof parts);
        return seconds(aTHX_ parts[0], parts[1]);
    case GRAFT_STRING: return get_text(aTHX_ c);
    case GRAFT_BYTES:
        bytes = graft_get_bytes(c);
        return newSVpvn(bytes.data, bytes.length);
    case GRAFT_LIST: return get_list(aTHX_ c, t->item);
    case GRAFT_MAP: return get_map(aTHX_ c, t);
    case GRAFT_POINTER: return graft_get8(c) ? get_value(aTHX_ c, t->item) : newSV(0);
    case GRAFT_FAULT: return graft_get8(c) ? get_text(aTHX_ c) : newSV(0);
    case GRAFT_STRUCT:
        if (!t->field_count) graft_get8(c);
        return get_hash(aTHX_ c, t);
    case GRAFT_HANDLE: return get_handle(aTHX_ c, t, t->item->name);
    case GRAFT_ITERATOR: return get_handle(aTHX_ c, t, GRAFT_PACKAGE "::Iterator");
    default: return (t = graft_get_any(c)) ? get_value(aTHX_ c, t) : newSV(0);
    }
}
