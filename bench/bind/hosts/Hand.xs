#define PERL_NO_GET_CONTEXT
#include "EXTERN.h"
#include "perl.h"
#include "XSUB.h"

#include "hand.h"

void handEmpty(void);
void handDigest(char *, int, void *);
long handAckermann(long, long);
void handBump(struct record *);
void handEcho(void *, int, void *);

#define KEY(letter, i) ((char[]){letter, (char)('0' + i)})

MODULE = Hand  PACKAGE = Hand

PROTOTYPES: DISABLE

void
empty()
  CODE:
    handEmpty();

SV *
digest(SV *text)
  CODE:
    STRLEN length;
    char sum[16], *data = SvPVutf8(text, length);
    handDigest(data, (int)length, sum);
    RETVAL = newSVpvn(sum, sizeof sum);
  OUTPUT:
    RETVAL

long
ackermann(long m, long n)
  CODE:
    RETVAL = handAckermann(m, n);
  OUTPUT:
    RETVAL

SV *
bump(HV *in)
  CODE:
    struct record r;
    HV *out = newHV();
    for (int i = 0; i < 10; i++) {
        SV *n = *hv_fetch(in, KEY('n', i), 2, 1);
        r.n[i] = SvIV(n);
    }
    for (int i = 0; i < 5; i++) {
        SV *f = *hv_fetch(in, KEY('f', i), 2, 1), *s = *hv_fetch(in, KEY('s', i), 2, 1);
        r.f[i] = SvNV(f);
        r.s[i] = SvPVutf8_nolen(s);
    }
    handBump(&r);
    for (int i = 0; i < 10; i++) (void)hv_store(out, KEY('n', i), 2, newSViv(r.n[i]), 0);
    for (int i = 0; i < 5; i++) {
        (void)hv_store(out, KEY('f', i), 2, newSVnv(r.f[i]), 0);
        (void)hv_store(out, KEY('s', i), 2, newSVpv(r.s[i], 0), 0);
        free(r.s[i]);
    }
    RETVAL = newRV_noinc((SV *)out);
  OUTPUT:
    RETVAL

SV *
echo(SV *bytes)
  CODE:
    STRLEN length;
    char *data = SvPVbyte(bytes, length);
    RETVAL = newSV(length + 1);
    handEcho(data, (int)length, SvPVX(RETVAL));
    SvPOK_on(RETVAL);
    SvCUR_set(RETVAL, length);
  OUTPUT:
    RETVAL
