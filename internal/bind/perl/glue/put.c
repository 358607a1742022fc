/* Perl's values, written for Go. */
#include "glue.h"

#include <math.h>

static bool expected(pTHX_ calling *g, const char *what, SV *value) {
    STRLEN length;
    if (!SvOK(value)) return graft_problem(&g->call, "expected %s, not undef", what);
    if (SvROK(value)) return graft_problem(&g->call, "expected %s, not a reference to %s", what, sv_reftype(SvRV(value), true));
    const char *text = SvPV_nomg(value, length);
    return graft_problem(&g->call, "expected %s, not \"%.*s\"%s", what, length > 40 ? 40 : (int)length, text, length > 40 ? "..." : "");
}

static void keep(pTHX_ calling *g, SV *value) {
    if (!g->kept) g->kept = newAV();
    av_push(g->kept, SvREFCNT_inc(value));
    av_push(g->kept, newSVuv(SvPOKp(value) ? PTR2UV(SvPVX(value)) : 0));
    av_push(g->kept, newSVuv(SvPOKp(value) ? SvCUR(value) : 0));
}

bool still_as_put(pTHX_ calling *g) {
    for (SV **at = AvARRAY(g->kept), **end = at + AvFILLp(g->kept) + 1; at < end; at += 3)
        if (SvUV(at[1]) && (!SvPOKp(at[0]) || PTR2UV(SvPVX(at[0])) != SvUV(at[1]) || SvCUR(at[0]) != SvUV(at[2])))
            return graft_problem(&g->call, "a string changed while the others were being read");
    return true;
}

/* SvAMAGIC alone only says that a class may have overloading, and is true of any that has not been asked yet. */
static bool overloads(pTHX_ SV *value, const char *method) {
    return SvAMAGIC(value) && gv_fetchmeth_pv(SvSTASH(SvRV(value)), method, -1, 0);
}

bool stands_for_scalar(pTHX_ SV *value) { return overloads(aTHX_ value, "(\"\"") || overloads(aTHX_ value, "(0+"); }

/* Returns a scalar that is neither undef nor a reference, or NULL. An overloaded object gives its string. */
static SV *plain(pTHX_ SV *value) {
    if (!SvROK(value)) return SvOK(value) ? value : NULL;
    if (!stands_for_scalar(aTHX_ value)) return NULL;
    SV *text = sv_newmortal();
    sv_copypv_nomg(text, value);
    return text;
}

/* Perl reads "12abc" as 12, and here it is no number. Like as_string, this leaves the flags by which JSON modules go. */
static bool number_of(pTHX_ SV *value, NV *number) {
    SV *v = plain(aTHX_ value);
    if (!v || !(SvNIOK(v) || looks_like_number(v))) return false;
    *number = SvNOK(v) ? SvNVX(v) : SvIOK(v) ? (SvIsUV(v) ? (NV)SvUVX(v) : (NV)SvIVX(v)) : SvNV_nomg(sv_2mortal(newSVsv(v)));
    return true;
}

static bool put_integer(pTHX_ calling *g, const graft_type *t, SV *value) {
    SV *v = plain(aTHX_ value);
    if (v && SvIOK(v)) {
        bool negative = !SvIsUV(v) && SvIVX(v) < 0;
        return graft_put_integer(&g->call, t, negative, negative ? -(UV)SvIVX(v) : SvUVX(v));
    }
    UV magnitude;
    NV number;
    int form = v && SvPOKp(v) ? grok_number(SvPVX(v), SvCUR(v), &magnitude) : 0;
    if ((form & ~IS_NUMBER_NEG) == IS_NUMBER_IN_UV) return graft_put_integer(&g->call, t, form & IS_NUMBER_NEG, magnitude);
    if (!v || !number_of(aTHX_ v, &number) || number != Perl_floor(number)) return expected(aTHX_ g, "an integer", v ? v : value);
    if (fabsl(number) >= 0x1p64)
        return graft_problem(&g->call, "%.20Lg is out of range for %sint%d", (long double)number, t->kind == GRAFT_INT ? "" : "u", t->bits);
    return graft_put_integer(&g->call, t, number < 0, (UV)fabsl(number));
}

/* A time is seconds since 1970, or an object that gives them as DateTime and Time::Piece do. */
static SV *epoch_of(pTHX_ SV *value) {
    if (!SvROK(value) || !SvOBJECT(SvRV(value))) return value;
    HV *stash = SvSTASH(SvRV(value));
    GV *method = gv_fetchmethod_autoload(stash, "hires_epoch", false);
    if (!method && !(method = gv_fetchmethod_autoload(stash, "epoch", false))) return value;
    dSP;
    PUSHSTACKi(PERLSI_MAGIC);
    PUSHMARK(SP);
    XPUSHs(value);
    PUTBACK;
    call_sv((SV *)GvCV(method), G_SCALAR);
    SPAGAIN;
    value = POPs;
    PUTBACK;
    POPSTACK;
    return value;
}

static bool put_time(pTHX_ calling *g, SV *value) {
    NV seconds;
    if (!number_of(aTHX_ epoch_of(aTHX_ value), &seconds) || !(fabsl(seconds) < 1e15)) return expected(aTHX_ g, "seconds since 1970", value);
    NV whole = Perl_floor(seconds);
    graft_put64(&g->call, (uint64_t)(int64_t)whole);
    graft_put64(&g->call, (uint64_t)llroundl((seconds - whole) * 1e6) * 1000); /* a double has no more to give */
    graft_put64(&g->call, 0);
    return true;
}

static SV *as_string(pTHX_ SV *v) { return SvPOKp(v) ? v : sv_2mortal(newSVsv(v)); }

static void put_buffer(pTHX_ calling *g, SV *v) {
    STRLEN length;
    const char *data = SvPV_nomg(v, length);
    if (length < GRAFT_MIN_BLOB || !SvPOKp(v)) {
        graft_put_copy(&g->call, data, length);
        return;
    }
    graft_put_blob(&g->call, data, length);
    keep(aTHX_ g, v);
}

/* U+DC80 to U+DCFF stand for the bytes that were not UTF-8 in a string from Go. */
static SV *unescape(pTHX_ const U8 *from, STRLEN length) {
    SV *bytes = sv_2mortal(newSVpvn((const char *)from, length));
    U8 *to = (U8 *)SvPVX(bytes);
    for (const U8 *end = from + length; from < end; from++) {
        bool escape = *from == 0xED && end - from > 2 && (from[1] & 0xFE) == 0xB2;
        *to++ = escape ? (U8)(from[1] << 6 | (from[2] & 0x3F)) : *from;
        if (escape) from += 2;
    }
    SvCUR_set(bytes, (STRLEN)(to - (U8 *)SvPVX(bytes)));
    return bytes;
}

/* Text is the same whichever way Perl happens to store it. */
static bool put_text(pTHX_ calling *g, SV *value) {
    SV *v = plain(aTHX_ value);
    if (!v) return expected(aTHX_ g, "a string", value);
    STRLEN length;
    v = as_string(aTHX_ v);
    const char *data = SvPV_nomg(v, length);
    if (SvUTF8(v)) {
        if (memchr(data, 0xED, length)) v = unescape(aTHX_ (const U8 *)data, length);
    } else if (length && !is_utf8_invariant_string((const U8 *)data, length)) {
        sv_utf8_upgrade(v = sv_2mortal(newSVpvn(data, length)));
    }
    put_buffer(aTHX_ g, v);
    return true;
}

static bool put_bytes(pTHX_ calling *g, const graft_type *t, SV *value) {
    if (SvROK(value) && !SvOBJECT(SvRV(value)) && SvTYPE(SvRV(value)) < SVt_PVGV) { /* a buffer for Go to fill */
        value = SvRV(value);
        SvGETMAGIC(value);
    }
    SV *v = plain(aTHX_ value);
    if (!v) return expected(aTHX_ g, "bytes", value);
    STRLEN length;
    v = as_string(aTHX_ v);
    const char *data = SvPV_nomg(v, length);
    if (SvUTF8(v)) {
        if (!sv_utf8_downgrade(v = newSVpvn_flags(data, length, SVf_UTF8 | SVs_TEMP), true))
            return graft_problem(&g->call, "expected bytes, but it has a character above 255; encode it first");
        length = SvCUR(v);
    }
    put_buffer(aTHX_ g, v);
    return graft_check_length(&g->call, t, length);
}

static SV *referent(SV *value, svtype type) { return SvROK(value) && SvTYPE(SvRV(value)) == type ? SvRV(value) : NULL; }

bool put_items(pTHX_ calling *g, const graft_type *t, I32 first, I32 end) {
    graft_put32(&g->call, first < end ? (uint32_t)(end - first) : GRAFT_NIL);
    for (I32 i = first; i < end; i++)
        if (!put_value(aTHX_ g, t->item, PL_stack_base[i])) return graft_within(&g->call, "[%d]", (int)(i - first));
    return true;
}

static bool put_list(pTHX_ calling *g, const graft_type *t, SV *value) {
    AV *array = (AV *)referent(value, SVt_PVAV);
    if (!array) return expected(aTHX_ g, "a reference to an array", value);
    SSize_t count = av_top_index(array) + 1;
    if (!graft_check_length(&g->call, t, (size_t)count)) return false;
    graft_put_count(&g->call, (size_t)count);
    for (SSize_t i = 0; i < count; i++) {
        SV **item = av_fetch(array, i, false);
        if (!put_value(aTHX_ g, t->item, item ? *item : &PL_sv_undef)) return graft_within(&g->call, "[%ld]", (long)i);
    }
    return true;
}

/* Returns the hash to walk, which is a copy if its owner is in the middle of an `each`. A walk that stops early resets it. */
static HV *walk(pTHX_ HV *hash) {
    if (HvEITER_get(hash)) hash = (HV *)sv_2mortal((SV *)newHVhv(hash));
    hv_iterinit(hash);
    return hash;
}

static bool put_map(pTHX_ calling *g, const graft_type *t, HV *hash) {
    size_t at = g->call.frame.request.length;
    uint32_t count = 0;
    graft_put32(&g->call, 0); /* a tied hash does not know its size */
    hash = walk(aTHX_ hash);
    for (HE *entry; (entry = hv_iternext(hash)); count++) {
        SV *key = hv_iterkeysv(entry);
        if (!put_value(aTHX_ g, t->key, key) || !put_value(aTHX_ g, t->item, hv_iterval(hash, entry)))
            return hv_iterinit(hash), graft_within(&g->call, "{%.40s}", SvPV_nolen(key));
    }
    if (!g->call.overflowed) memcpy(g->call.frame.request.data + at, &count, sizeof count);
    return true;
}

static bool no_unknown_key(pTHX_ calling *g, const graft_type *t, HV *hash) {
    hash = walk(aTHX_ hash);
    for (HE *entry; (entry = hv_iternext(hash));) {
        const char *key = SvPV_nolen(hv_iterkeysv(entry));
        uint32_t i = 0;
        while (i < t->field_count && strcmp(t->fields[i].name, key)) i++;
        if (i == t->field_count) return hv_iterinit(hash), graft_problem(&g->call, "%s has no field \"%.40s\"", t->name, key);
    }
    return true;
}

static bool put_struct(pTHX_ calling *g, const graft_type *t, HV *hash) {
    bool unusual = SvRMAGICAL(hash) || SvREADONLY(hash);
    size_t found = 0;
    if (!t->field_count) graft_put8(&g->call, 0);
    for (const graft_field *f = t->fields; f < t->fields + t->field_count; f++) {
        SV **field = unusual && !hv_exists(hash, f->name, (I32)f->name_length) ? NULL : hv_fetch(hash, f->name, (I32)f->name_length, false);
        if (!field && g->fit == FIT_EXACTLY) return graft_problem(&g->call, "it has no \"%s\"", f->name);
        if (!field) graft_put_zero(&g->call, f->type);
        else if (!put_value(aTHX_ g, f->type, *field)) return graft_within(&g->call, "{%s}", f->name);
        found += field != NULL;
    }
    return g->fit == FIT_LOOSELY || (!unusual && found == (size_t)HvUSEDKEYS(hash)) || no_unknown_key(aTHX_ g, t, hash);
}

static bool put_container(pTHX_ calling *g, const graft_type *t, SV *value) {
    HV *hash = (HV *)referent(value, SVt_PVHV);
    if (t->kind != GRAFT_LIST && !hash) return expected(aTHX_ g, "a reference to a hash", value);
    if (!graft_descend(&g->call)) return false;
    bool done = t->kind == GRAFT_LIST ? put_list(aTHX_ g, t, value) : t->kind == GRAFT_MAP ? put_map(aTHX_ g, t, hash) : put_struct(aTHX_ g, t, hash);
    g->call.depth--;
    return done;
}

/* As JSON modules do, it goes by what a scalar was made as. */
static uint8_t tag_of(pTHX_ SV *value) {
#ifdef SvIsBOOL
    if (SvIsBOOL(value)) return GRAFT_ANY_BOOL;
#endif
    if (!SvROK(value)) {
        if (SvPOK(value) || !SvNIOK(value)) return GRAFT_ANY_STRING;
        return !SvIOK(value) ? GRAFT_ANY_FLOAT : SvIsUV(value) ? GRAFT_ANY_UINT : GRAFT_ANY_INT;
    }
    if (SvOBJECT(SvRV(value)) && sv_derived_from(value, "JSON::PP::Boolean")) return GRAFT_ANY_BOOL;
    if (stands_for_scalar(aTHX_ value)) return GRAFT_ANY_STRING;
    return referent(value, SVt_PVAV) ? GRAFT_ANY_LIST : referent(value, SVt_PVHV) ? GRAFT_ANY_MAP : GRAFT_ANY_NIL;
}

/* Go's answer is blessed only at its top, and only as `shape` says. */
static bool blessed_alike(pTHX_ calling *g, SV *value) {
    const char *wanted = g->call.depth ? NULL : g->class, *class = SvROK(value) && SvOBJECT(SvRV(value)) ? sv_reftype(SvRV(value), true) : NULL;
    if (!SvROK(value) || (wanted && class ? strEQ(wanted, class) : wanted == class)) return true;
    return graft_problem(&g->call, "expected %s, not %s; see `shape`", wanted ? wanted : "plain data", class ? class : "plain data");
}

static bool no_handle(pTHX_ calling *g, const graft_type *t, SV *value) {
    if (t->item && sv_isobject(value) && sv_derived_from(value, t->item->name))
        return graft_problem(&g->call, "this %s has no object of Go's behind it, as after Storable or a clone", t->item->name);
    return expected(aTHX_ g, t->item ? t->item->name : "an iterator", value);
}

static bool put_fetched(pTHX_ calling *g, const graft_type *t, SV *value) {
    graft_call *c = &g->call;
    const cell *handle;
    uint8_t tag;
    NV number;
    if (!SvOK(value) && graft_may_be_nil(t)) {
        graft_put_zero(c, t);
        return true;
    }
    if (GRAFT_RARELY(g->fit == FIT_EXACTLY) && !blessed_alike(aTHX_ g, value)) return false;
    switch (t->kind) {
    case GRAFT_BOOL:
        graft_put8(c, SvTRUE_nomg(value));
        return true;
    case GRAFT_INT: case GRAFT_UINT: return put_integer(aTHX_ g, t, value);
    case GRAFT_FLOAT: return number_of(aTHX_ value, &number) ? graft_put_real(c, t, (double)number) : expected(aTHX_ g, "a number", value);
    case GRAFT_DURATION:
        if (!number_of(aTHX_ value, &number) || !(fabsl(number) < 9.2233720368e9)) return expected(aTHX_ g, "seconds, within 292 years", value);
        graft_put64(c, (uint64_t)llroundl(number * 1e9L));
        return true;
    case GRAFT_TIME: return put_time(aTHX_ g, value);
    case GRAFT_STRING: return put_text(aTHX_ g, value);
    case GRAFT_BYTES: return put_bytes(aTHX_ g, t, value);
    case GRAFT_LIST: case GRAFT_MAP: case GRAFT_STRUCT: return put_container(aTHX_ g, t, value);
    case GRAFT_POINTER:
        graft_put8(c, true);
        return put_fetched(aTHX_ g, t->item, value);
    case GRAFT_FAULT:
        graft_put8(c, true);
        return put_text(aTHX_ g, value);
    case GRAFT_CALLBACK:
        graft_put8(c, true);
        return referent(value, SVt_PVCV) || overloads(aTHX_ value, "(&{}") || expected(aTHX_ g, "a reference to a sub", value);
    case GRAFT_ANY:
        if ((tag = tag_of(aTHX_ value)) == GRAFT_ANY_NIL) return expected(aTHX_ g, "a scalar, an array or a hash", value);
        graft_put8(c, tag);
        return put_fetched(aTHX_ g, &graft_any_types[tag], value);
    default: /* Go checks its type */
        if (!(handle = cell_of(aTHX_ value))) return no_handle(aTHX_ g, t, value);
        graft_put64(c, handle->id);
        return true;
    }
}

bool put_value(pTHX_ calling *g, const graft_type *t, SV *value) {
    if (SvGMAGICAL(value)) value = sv_2mortal(newSVsv(value)); /* fetched once, and with plain flags */
    return put_fetched(aTHX_ g, t, value);
}
