/* The C API of Optimizely's go-sdk-c-wrapper, on graft's evaluator. Link with -loptimizely-sdk.
 *
 * Every function may be called from any thread, and a handle stays good across fork. Arguments are only read.
 * A failure returns 0 or NULL, zeroes the other results and leaves a message in *error; success leaves NULL there.
 * Any pointer for a result may be NULL. Free strings and messages with free, and lists element by element and then whole. */
#ifndef OPTIMIZELY_SDK_H
#define OPTIMIZELY_SDK_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#ifdef __cplusplus
extern "C" {
#endif

/* var_type says what data points at: 1 a string, 2 an int read as a boolean, 3 a float, 4 an int, and in graft only
 * 5 a double, 6 an int64_t. An attribute of another type is left out. */
typedef struct optimizely_user_attribute {
    char *name;
    int var_type;
    void *data;
} optimizely_user_attribute, optimzely_user_attribute; /* the second is the original's spelling */

typedef struct optimizely_user_attributes {
    char *id;
    int num_attributes;
    struct optimizely_user_attribute *user_attribute_list;
} optimizely_user_attributes;

/* Does nothing, however often it is called. */
void optimizely_sdk_init(void);
/* Returns a handle, or -1 with the cause on standard error. A key with a slash in it is the datafile's path or URL. */
int32_t optimizely_sdk_client(const char *sdk_key);
/* Sends the events that wait, unless this process uses another handle of the same key. Nothing else does when a process ends. */
void optimizely_sdk_delete_client(int32_t handle);

/* Returns 1 or 0. Unlike the original's -1, a failure is 0, so that it never turns a feature on. */
int32_t optimizely_sdk_is_feature_enabled(int32_t handle, const char *feature, const optimizely_user_attributes *user, char **error);

char *optimizely_sdk_get_feature_variable_string(int32_t handle, const char *feature, const char *variable,
                                                 const optimizely_user_attributes *user, char **error);
bool optimizely_sdk_get_feature_variable_boolean(int32_t handle, const char *feature, const char *variable,
                                                 const optimizely_user_attributes *user, char **error);
double optimizely_sdk_get_feature_variable_double(int32_t handle, const char *feature, const char *variable,
                                                  const optimizely_user_attributes *user, char **error);
int64_t optimizely_sdk_get_feature_variable_integer(int32_t handle, const char *feature, const char *variable,
                                                    const optimizely_user_attributes *user, char **error);
/* Returns a value of any type as text, and the type's name. */
char *optimizely_sdk_get_feature_variable(int32_t handle, const char *feature, const char *variable,
                                          const optimizely_user_attributes *user, char **type, char **error);

/* These return "" for a user who is not in the experiment. Only activate records an impression. */
char *optimizely_sdk_get_variation(int32_t handle, const char *experiment, const optimizely_user_attributes *user, char **error);
char *optimizely_sdk_activate(int32_t handle, const char *experiment, const optimizely_user_attributes *user, char **error);

char **optimizely_sdk_get_enabled_features(int32_t handle, const optimizely_user_attributes *user, int *count, char **error);
/* Returns the variables' names. */
char **optimizely_sdk_get_all_feature_variables(int32_t handle, const char *feature, const optimizely_user_attributes *user,
                                                int *enabled, int *count, char **error);

/* value may be NULL. It always returns NULL, and only *error tells of a failure. */
char *optimizely_sdk_track(int32_t handle, const char *event, const optimizely_user_attributes *user, const float *value, char **error);

#ifdef __cplusplus
}
#endif
#endif
