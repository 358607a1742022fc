/* The functions that take a handle and a user. */
#define _GNU_SOURCE
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>

#include "handles.h"
#include "optimizely/optimizely-sdk.h"

enum { STRING = 1, BOOLEAN, FLOAT, INT, DOUBLE, INT64 };

/* A call's client and user, as the SDK takes them. Each begin is followed by an end, whatever it returned. */
typedef struct {
    const graft_flags_client *client;
    graft_string user;
    graft_flags_string_value_map attributes;
    char **error;
} call;

__attribute__((format(printf, 2, 3))) static bool fail(call *c, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (c->error && !*c->error && vasprintf(c->error, format, arguments) < 0) *c->error = NULL;
    va_end(arguments);
    return false;
}

static bool succeeded(call *c, int status) { return status == GRAFT_OK || fail(c, "%s", graft_flags_error_message()); }

static void *allocated(call *c, void *memory) {
    if (!memory) fail(c, "out of memory");
    return memory;
}

static char *copy(call *c, graft_string text) { return allocated(c, strdup(text.data ? text.data : "")); }

/* Returns the number that the program's author wrote: 0.1f is 0.1, and not 0.10000000149. */
static double widen(float value) {
    char text[32];
    if (value > -0x1p53f && value < 0x1p53f && value == (float)(int64_t)value) return value;
    for (int digits = 6; digits <= 9; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtof(text, NULL) == value) return strtod(text, NULL);
    }
    return value;
}

static graft_value convert(const optimizely_user_attribute *a) {
    switch (a->var_type) {
    case STRING: return (graft_value){GRAFT_IS_STRING, {.string = graft_str(a->data ? a->data : "")}};
    case BOOLEAN: return (graft_value){GRAFT_IS_BOOL, {.boolean = *(const int *)a->data != 0}};
    case FLOAT: return (graft_value){GRAFT_IS_FLOAT, {.real = widen(*(const float *)a->data)}};
    case INT: return (graft_value){GRAFT_IS_INT, {.integer = *(const int *)a->data}};
    case DOUBLE: return (graft_value){GRAFT_IS_FLOAT, {.real = *(const double *)a->data}};
    default: return (graft_value){GRAFT_IS_INT, {.integer = *(const int64_t *)a->data}};
    }
}

static bool begin(call *c, int32_t handle, const optimizely_user_attributes *user, char **error) {
    *c = (call){.client = handle_acquire(handle), .error = error};
    if (error) *error = NULL;
    if (!c->client) return fail(c, "no client exists with the specified handle id");
    if (!user) return fail(c, "convertUserContext called with nil attribs");
    c->user = graft_str(user->id);
    if (user->num_attributes <= 0) return true;
    if (!user->user_attribute_list) return fail(c, "user_attribute_list is NULL, and num_attributes is %d", user->num_attributes);

    size_t count = (size_t)user->num_attributes;
    graft_string *names = calloc(count, sizeof *names);
    graft_value *values = calloc(count, sizeof *values);
    c->attributes.keys = names;
    c->attributes.values = values;
    if (!allocated(c, names) || !allocated(c, values)) return false;
    for (const optimizely_user_attribute *a = user->user_attribute_list; a < user->user_attribute_list + count; a++) {
        if (a->var_type < STRING || a->var_type > INT64) continue;
        if (!a->data && a->var_type != STRING) return fail(c, "the data of attribute \"%s\" is NULL", a->name ? a->name : "");
        names[c->attributes.length] = graft_str(a->name);
        values[c->attributes.length++] = convert(a);
    }
    return true;
}

static void end(call *c) {
    free((void *)c->attributes.keys);
    free((void *)c->attributes.values);
    if (c->client) handle_release(c->client);
}

int32_t optimizely_sdk_is_feature_enabled(int32_t handle, const char *feature, const optimizely_user_attributes *user, char **error) {
    call c;
    bool enabled = false;
    if (begin(&c, handle, user, error)) succeeded(&c, graft_flags_client_enabled(c.client, graft_str(feature), c.user, c.attributes, &enabled));
    end(&c);
    return enabled;
}

/* Returns a variable's text. wanted is the type that it must have, or NULL for any. */
static char *variable_text(int32_t handle, const char *feature, const char *name, const optimizely_user_attributes *user, const char *wanted,
                           char **type, char **error) {
    call c;
    char *text = NULL;
    graft_flags_variable_list all = {0};
    if (type) *type = NULL;
    if (!name) name = "";
    if (begin(&c, handle, user, error) && succeeded(&c, graft_flags_hosts_variables(c.client, graft_str(feature), c.user, c.attributes, NULL, &all))) {
        const graft_flags_hosts_variable *v = NULL;
        for (size_t i = 0; !v && i < all.length; i++)
            if (!strcmp(all.items[i].name.data, name)) v = &all.items[i];
        if (!v) {
            fail(&c, "the feature has no variable \"%s\"", name);
        } else if (!v->kind.length) {
            fail(&c, "the value of variable \"%s\" is not of its type", name);
        } else if (wanted && strcmp(v->kind.data, wanted)) {
            fail(&c, "the variable \"%s\" is of type %s, not %s", name, v->kind.data, wanted);
        } else if ((text = copy(&c, v->text)) && type && !(*type = copy(&c, v->kind))) {
            free(text);
            text = NULL;
        }
    }
    graft_flags_variable_list_free(&all);
    end(&c);
    return text;
}

char *optimizely_sdk_get_feature_variable(int32_t handle, const char *feature, const char *variable, const optimizely_user_attributes *user,
                                          char **type, char **error) {
    return variable_text(handle, feature, variable, user, NULL, type, error);
}

char *optimizely_sdk_get_feature_variable_string(int32_t handle, const char *feature, const char *variable,
                                                 const optimizely_user_attributes *user, char **error) {
    return variable_text(handle, feature, variable, user, "string", NULL, error);
}

bool optimizely_sdk_get_feature_variable_boolean(int32_t handle, const char *feature, const char *variable,
                                                 const optimizely_user_attributes *user, char **error) {
    char *text = variable_text(handle, feature, variable, user, "boolean", NULL, error);
    bool value = text && !strcmp(text, "true");
    free(text);
    return value;
}

double optimizely_sdk_get_feature_variable_double(int32_t handle, const char *feature, const char *variable,
                                                  const optimizely_user_attributes *user, char **error) {
    char *text = variable_text(handle, feature, variable, user, "double", NULL, error);
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL); /* the program's own may have a decimal comma */
    double value = text && plain ? strtod_l(text, NULL, plain) : 0;
    if (plain) freelocale(plain);
    free(text);
    return value;
}

int64_t optimizely_sdk_get_feature_variable_integer(int32_t handle, const char *feature, const char *variable,
                                                    const optimizely_user_attributes *user, char **error) {
    char *text = variable_text(handle, feature, variable, user, "integer", NULL, error);
    int64_t value = text ? strtoll(text, NULL, 10) : 0;
    free(text);
    return value;
}

char *optimizely_sdk_get_variation(int32_t handle, const char *experiment, const optimizely_user_attributes *user, char **error) {
    call c;
    char *key = NULL;
    graft_string variation = {0};
    if (begin(&c, handle, user, error) && succeeded(&c, graft_flags_hosts_variation(c.client, graft_str(experiment), c.user, c.attributes, &variation)))
        key = copy(&c, variation);
    graft_flags_string_free(&variation);
    end(&c);
    return key;
}

char *optimizely_sdk_activate(int32_t handle, const char *experiment, const optimizely_user_attributes *user, char **error) {
    call c;
    char *key = NULL;
    graft_flags_decision d = {0};
    if (begin(&c, handle, user, error) && succeeded(&c, graft_flags_client_experiment(c.client, graft_str(experiment), c.user, c.attributes, &d)))
        key = copy(&c, d.variation);
    graft_flags_decision_free(&d);
    end(&c);
    return key;
}

/* Copies the string with which each of some items begins. */
static char **copy_list(call *c, const void *items, size_t length, size_t item_size, int *count) {
    char **list = allocated(c, calloc(length + 1, sizeof *list));
    for (size_t i = 0; list && i < length; i++) {
        if ((list[i] = copy(c, *(const graft_string *)((const char *)items + i * item_size)))) continue;
        while (i) free(list[--i]);
        free(list);
        return NULL;
    }
    if (list && count) *count = (int)length;
    return list;
}

char **optimizely_sdk_get_enabled_features(int32_t handle, const optimizely_user_attributes *user, int *count, char **error) {
    call c;
    char **list = NULL;
    graft_flags_string_list keys = {0};
    if (count) *count = 0;
    if (begin(&c, handle, user, error) && succeeded(&c, graft_flags_hosts_enabled_flags(c.client, c.user, c.attributes, &keys)))
        list = copy_list(&c, keys.items, keys.length, sizeof *keys.items, count);
    graft_flags_string_list_free(&keys);
    end(&c);
    return list;
}

char **optimizely_sdk_get_all_feature_variables(int32_t handle, const char *feature, const optimizely_user_attributes *user, int *enabled,
                                                int *count, char **error) {
    call c;
    char **list = NULL;
    bool on = false;
    graft_flags_variable_list all = {0};
    if (count) *count = 0;
    if (begin(&c, handle, user, error) && succeeded(&c, graft_flags_hosts_variables(c.client, graft_str(feature), c.user, c.attributes, &on, &all)))
        list = copy_list(&c, all.items, all.length, sizeof *all.items, count);
    if (enabled) *enabled = list && on;
    graft_flags_variable_list_free(&all);
    end(&c);
    return list;
}

char *optimizely_sdk_track(int32_t handle, const char *event, const optimizely_user_attributes *user, const float *value, char **error) {
    call c;
    graft_string name = graft_str("value");
    graft_value number = {GRAFT_IS_FLOAT, {.real = value ? widen(*value) : 0}};
    graft_flags_string_value_map tags = {&name, &number, value != NULL};
    if (begin(&c, handle, user, error)) succeeded(&c, graft_flags_client_track(c.client, graft_str(event), c.user, c.attributes, tags));
    end(&c);
    return NULL;
}
