/* The fixture's assertions in C. cases.pl and cases.py have the same cases. */
#include <awkward.h>
#include <math.h>
#include <pthread.h>
#include <unistd.h>
#include <units.h>

#include "check.h"

#define HOUR 3600000000000

static void churn(long rounds, int64_t used[2]) {
    for (fixture_counter *counter; rounds > 0; rounds--) {
        OK(fixture_counter_new(&counter));
        fixture_counter_free(counter);
        SAYS("some text", fixture_text, S("some text"));
        FAILS(fixture_fail(S("typed"), NULL), GRAFT_ERROR, "cart");
    }
    OK(fixture_heap((uint64_t *)&used[0]));
    FILE *statm = fopen("/proc/self/statm", "r");
    CHECK(statm && fscanf(statm, "%*d %ld", &used[1]) == 1 && !fclose(statm));
    used[1] *= sysconf(_SC_PAGESIZE);
}

static void memory(void) {
    int64_t before[2], after[2];
    churn(atol(getenv("ROUNDS")) / 5, before);
    churn(atol(getenv("ROUNDS")), after);
    CHECK(after[0] - before[0] < 1 << 20);
#ifndef __SANITIZE_ADDRESS__ /* which holds on to what is freed, and finds leaks itself */
    CHECK(after[1] - before[1] < 8 << 20);
#endif
}

static void constants(void) {
    CHECK(FIXTURE_ANSWER == 42 && FIXTURE_LOWEST == INT64_MIN && FIXTURE_HIGHEST == UINT64_MAX && FIXTURE_RATIO == 2.5 && FIXTURE_ENABLED);
    CHECK(!strcmp(FIXTURE_GREETING, "héllo \"$x\" @y\\\n") && FIXTURE_PAUSE == 1500000000);
    SAYS("festina lente", fixture_motto);
    CHECK(!strcmp(fixture_graft_mode(), getenv("GRAFT_MODE")));
}

static void numbers(void) {
#define WIDTH(n) \
    GIVES(int##n##_t, INT##n##_MIN, fixture_int##n, INT##n##_MIN); \
    GIVES(int##n##_t, INT##n##_MAX, fixture_int##n, INT##n##_MAX); \
    GIVES(uint##n##_t, UINT##n##_MAX, fixture_uint##n, UINT##n##_MAX)
    WIDTH(8); WIDTH(16); WIDTH(32); WIDTH(64);
    GIVES(bool, false, fixture_not, true);
    GIVES(float, 1.5f, fixture_float32, 1.5f);
    GIVES(double, 0.1, fixture_float64, 0.1);
    GIVES(double, -INFINITY, fixture_float64, -INFINITY);
}

static void strings(void) {
    graft_string broken;
    SAYS("", fixture_text, S(NULL));
    SAYS("a\0b", fixture_text, (graft_string){"a\0b", 3});
    SAYS("c3a9", fixture_hex, S("é"));
    OK(fixture_broken(&broken));
    SAYS("61ffedb280c3a9", fixture_hex, broken);
    fixture_string_free(&broken);
    FAILS(fixture_text((graft_string){NULL, 1}, NULL), GRAFT_BAD_ARGUMENT, "argument v: it is NULL");
}

static void binary(void) {
    size_t sizes[] = {0, 1, 2040, 2048, 4095, 4096, 32 << 20};
    char *big = malloc(32 << 20);
    uint64_t before, after;
    for (size_t i = 0; i < 32 << 20; i++) big[i] = (char)i;
    OK(fixture_allocated(&before));
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        graft_bytes got;
        OK(fixture_bytes(graft_bytes_of(big, sizes[i]), &got));
        CHECK(got.length == sizes[i] && !memcmp(got.data, big, got.length));
        fixture_bytes_free(&got);
    }
    OK(fixture_allocated(&after));
    CHECK(after - before < 33 << 20);
    FAILS(fixture_bytes(graft_bytes_of(big, (1 << 30) + 1), NULL), GRAFT_BINDING_ERROR, "limit of 1 GiB");
    free(big);
    fixture_bytes4 four = {{'a', 'b', 0, 'd'}};
    OK(fixture_reverse(&four, &four));
    CHECK(!memcmp(four.data, "d\0ba", 4));
}

static void containers(void) {
    int64_t numbers[] = {1, -2};
    graft_string keys[] = {S("a"), S("é")};
    SAYS("true true true true", fixture_nils, (graft_bytes){0}, (fixture_int_list){0}, (fixture_string_int_map){0}, NULL);
    SAYS("false false false false", fixture_nils, graft_bytes_of("", 0), (fixture_int_list){.items = numbers}, (fixture_string_int_map){keys, numbers, 0}, numbers);
    fixture_string_list words;
    OK(fixture_words(S("a b"), &words));
    CHECK(words.length == 2 && IS(words.items[1], "b"));
    fixture_string_list_free(&words);
    fixture_int16_array2_array2 square = {{{{1, 2}}, {{-3, 4}}}};
    OK(fixture_transpose(&square, &square));
    CHECK(square.items[0].items[1] == -3 && square.items[1].items[0] == 2);
    fixture_int_string_map inverse;
    OK(fixture_invert((fixture_string_int_map){keys, numbers, 2}, &inverse));
    CHECK(inverse.length == 2 && inverse.keys[0] == -2 && IS(inverse.values[0], "é"));
    fixture_int_string_map_free(&inverse);
    const int64_t *twice;
    OK(fixture_twice(&numbers[1], &twice));
    CHECK(*twice == -4);
    fixture_int_ptr_free(twice);
    GIVES(const int64_t *, NULL, fixture_twice, NULL);
}

static void signatures(void) {
    int64_t quotient, rest;
    units_reading reading;
    GIVES(int64_t, 6, fixture_sum, 1, (fixture_int_list){(int64_t[]){2, 3}, 2, false});
    GIVES(bool, false, fixture_divide, 7, 2, &quotient, &rest);
    CHECK(quotient == 3 && rest == 1);
    GIVES(fixture_level, FIXTURE_HIGH, fixture_raise, FIXTURE_LOW);
    SAYS("high", fixture_level_string, FIXTURE_HIGH);
    OK(units_freezing(&reading) || fixture_warm(&reading, &reading) || fixture_nothing());
    CHECK(reading.degrees == 10);
}

static void structs(void) {
    fixture_item items[] = {{S("tea"), 2, 1.5}, {S("cup"), 1, 4}};
    graft_string tag = S("a");
    fixture_order got, order = {true, -7, 2, {items, 2, false}, {1, -2}, &items[1], {&tag, &tag, 1}, {1577923200, 5, 60},
                                {GRAFT_IS_INT, {.integer = 1}}, {{1, 2, 3}}, 0.5f};
    OK(fixture_echo_order(&order, &got));
    CHECK(got.rush && got.user_id == -7 && got.level == 2 && got.items.length == 2 && IS(got.items.items[1].name, "cup") && got.where.y == -2);
    CHECK(got.gift->price == 4 && IS(got.tags.values[0], "a") && got.placed.offset == 60 && got.extra.as.integer == 1);
    CHECK(got.key.data[2] == 3 && got.weight == 0.5f);
    fixture_order_free(&got);
    OK(fixture_echo_order(&(fixture_order){0}, &got));
    CHECK(!got.gift && !got.items.length && got.extra.kind == GRAFT_IS_NIL);
    fixture_order_free(&got);
    GIVES(double, 7, fixture_total, order.items);
    GIVES(int32_t, 25, fixture_point_norm, &(fixture_point){3, 4});
    const fixture_node *chain;
    OK(fixture_chain(5000, &chain));
    GIVES(int64_t, 5000, fixture_depth, chain);
    fixture_node_ptr_free(chain);
    items[0].name.data = NULL;
    FAILS(fixture_echo_order(&order, NULL), GRAFT_BAD_ARGUMENT, "argument o.items[0].name: it is NULL");
    FAILS(fixture_echo_order(NULL, NULL), GRAFT_BAD_ARGUMENT, "argument o: it is NULL");
}

static void times(void) {
    graft_time start = {14400, 250000001, -18000}, later;
    SAYS("1969-12-31T23:00:00.250000001-05:00", fixture_stamp, start);
    OK(fixture_later(start, 1500000000, &later));
    CHECK(later.seconds == 14401 && later.nanoseconds == 750000001 && later.offset == -18000);
    GIVES(graft_duration, -1500000000, fixture_between, later, start);
}

static void anything(void) {
    graft_value items[] = {{GRAFT_IS_INT, {.integer = 1}}, {GRAFT_IS_STRING, {.string = S("1")}}, {GRAFT_IS_FLOAT, {.real = 1.5}}, {0}};
    graft_value list = {GRAFT_IS_LIST, {.list = {items, 4, false}}}, got;
    OK(fixture_echo_any(list, &got));
    SAYS("[]interface {}{1, \"1\", 1.5, interface {}(nil)}", fixture_show, got);
    fixture_value_free(&got);
    OK(fixture_assorted(&got));
    CHECK(IS(got.as.list.items[0].as.map.keys[1], "Y") && got.as.list.items[0].as.map.values[1].as.integer == 2 && IS(got.as.list.items[1].as.string, "lost"));
    fixture_value_free(&got);
    items[0].kind = 99;
    FAILS(fixture_echo_any(list, NULL), GRAFT_BAD_ARGUMENT, "argument v[0]: 99 is not a kind");
}

static void changes(void) {
    int64_t ints[] = {3, 1, 2};
    char buffer[5000];
    fixture_point point = {1, 2};
    const fixture_names *names;
    memset(buffer, 0, sizeof buffer);
    OK(fixture_sort_ints((fixture_int_list){ints, 3, true}));
    OK(fixture_fill((graft_bytes){buffer, sizeof buffer, true}, 7) || fixture_fill(graft_bytes_of(buffer, sizeof buffer), 8));
    OK(fixture_point_move(&point, 10));
    OK(fixture_names_add(&(fixture_names){(graft_string[]){S("a")}, 1, false}, S("b"), &names));
    CHECK(ints[0] == 1 && ints[2] == 3 && buffer[0] == 7 && buffer[4999] == 7 && point.y == 12 && names->length == 2 && IS(names->items[1], "b"));
    fixture_names_ptr_free(names);
}

static void *send_ring(void *unused) {
    fixture_node node = {1, &node};
    FAILS(fixture_depth(&node, NULL), GRAFT_BAD_ARGUMENT, "contains itself");
    return unused;
}

static void cycles(void) {
    pthread_t thread;
    pthread_attr_t small;
    send_ring(NULL);
    FAILS(fixture_ring(NULL), GRAFT_BINDING_ERROR, "contains itself");
    FAILS(fixture_tangle(NULL, NULL), GRAFT_BINDING_ERROR, "contains itself");
    OK(pthread_attr_init(&small) || pthread_attr_setstacksize(&small, 256 << 10) || pthread_create(&thread, &small, send_ring, NULL) || pthread_join(thread, NULL));
}

static void handles(void) {
    fixture_option *option;
    fixture_counter *counter;
    fixture_namer *namer;
    fixture_counter_list list;
    OK(fixture_from(5, &option) || fixture_new_counter(S("a"), (fixture_option_list){&option, 1, false}, &counter));
    GIVES(int64_t, 7, fixture_counter_add, counter, 2);
    SAYS("a", fixture_counter_label, counter);
    OK(fixture_counter_set_label(counter, S("b")) || fixture_as_namer(counter, &namer));
    SAYS("b=7", fixture_counter_string, counter);
    SAYS("b=7", fixture_name_of, counter);
    SAYS("b=7", fixture_namer_name, namer);
    CHECK(fixture_graft_live_handles() == 3);
    GIVES(fixture_counter *, NULL, fixture_no_counter);
    OK(fixture_counters(3, &list) || fixture_counters(3, NULL));
    GIVES(int64_t, 2, fixture_counter_add, list.items[2], 0);
    FAILS(fixture_name_of(option, NULL), GRAFT_BAD_ARGUMENT, "argument n: expected fixture.Namer, not fixture.Option");
    fixture_option_free(option), fixture_namer_free(namer), fixture_counter_list_free(&list);
    fixture_counter_free(counter), fixture_counter_free(counter);
    FAILS(fixture_counter_add(counter, 1, NULL), GRAFT_BINDING_ERROR, "no longer valid");
}

static void errors(void) {
    fixture_limit_error limit;
    GIVES(int64_t, 1, fixture_fail, S("none"));
    FAILS(fixture_fail(S("plain"), NULL), GRAFT_ERROR, "100% plain");
    CHECK(!strcmp(fixture_error_go_type(), "*errors.errorString") && !fixture_error_as_limit_error(&limit));
    FAILS(fixture_fail(S("wrapped"), NULL), GRAFT_ERROR, "user 7: missing");
    CHECK(fixture_error_is(FIXTURE_ERR_MISSING));
    CHECK(fixture_fail(S("eof"), NULL) && fixture_error_is(FIXTURE_EOF));
    CHECK(fixture_fail(S("joined"), NULL) && fixture_error_is(FIXTURE_ERR_LOCKED) && fixture_error_is(UNITS_ERR_COLD) && !fixture_error_is(FIXTURE_ERR_MISSING));
    CHECK(fixture_error_as_limit_error(&limit) && limit.limit == 4 && IS(limit.what, "keys"));
    fixture_limit_error_free(&limit);
}

static void panics(void) {
    FAILS(fixture_explode(S("boom")), GRAFT_PANIC, "panic: boom");
    CHECK(strstr(fixture_error_stack(), "fixture.Explode"));
    FAILS(fixture_peek(NULL, NULL), GRAFT_PANIC, "nil pointer dereference");
}

static int cancel(void *context) { return !(((graft_context *)context)->cancelled = 1); }

static void contexts(void) {
    graft_context context = {0};
    OK(fixture_wait(NULL, 30000000));
    CHECK(fixture_wait(&(graft_context){.timeout = 0.01}, HOUR) && fixture_error_is(FIXTURE_DEADLINE_EXCEEDED));
    CHECK(fixture_poll(&context, (fixture_func){cancel, &context}) && fixture_error_is(FIXTURE_CANCELED));
    CHECK(fixture_wait(&context, HOUR) && fixture_error_is(FIXTURE_CANCELED));
}

static int factorial(void *data, int64_t n, int64_t *result) {
    int status = n ? fixture_apply(n - 1, (fixture_int_to_int_func){factorial, data}, result) : GRAFT_OK;
    *result = n ? n * *result : 1;
    return status;
}

static int on_thread(void *thread, int64_t n, int64_t *result) { return *result = n, !pthread_equal(*(pthread_t *)thread, pthread_self()); }
static int add_four(void *data, fixture_counter *counter) { return (void)data, fixture_counter_add(counter, 4, NULL); }
static int label(void *data, const fixture_point *p, graft_string text, graft_string *same, int64_t *y) { return (void)data, *same = text, *y = p->y, 0; }

static void callbacks(void) {
    pthread_t me = pthread_self();
    GIVES(int64_t, 2, fixture_apply, 2, (fixture_int_to_int_func){0});
    SAYS("here2", fixture_describe, (fixture_point_string_to_string_int_func){label, NULL});
    GIVES(int64_t, 4, fixture_lend, (fixture_counter_func){add_four, NULL});
    GIVES(int64_t, 1225, fixture_scatter, 50, (fixture_int_to_int_func){on_thread, &me});
    GIVES(int64_t, 3628800, fixture_apply, 10, (fixture_int_to_int_func){factorial, NULL});
}

static int refuse(void *calls, int64_t n) { return (void)n, ++*(int *)calls, 17; }
static int refuse_too(void *calls, int64_t n, int64_t *result) { return (void)result, refuse(calls, n); }
static int one(void *data, int64_t *result) { return (void)data, *result = 1, 0; }

static void failing_callbacks(void) {
    int calls = 0;
    FAILS(fixture_each(5, (fixture_int_func){refuse, &calls}), 17, "f returned 17");
    SAYS("the callback returned 17", fixture_seen);
    FAILS(fixture_apply(1, (fixture_int_to_int_func){refuse_too, &calls}, NULL), 17, "f returned 17");
    FAILS(fixture_scatter(5, (fixture_int_to_int_func){refuse_too, &calls}, NULL), 17, "f returned 17");
    CHECK(calls == 3);
    OK(fixture_keep((fixture_to_int_func){one, NULL}));
    FAILS(fixture_call_kept(NULL), GRAFT_BINDING_ERROR, "had returned");
}

static void iterators(void) {
    fixture_int_iterator *count;
    fixture_string_point_iterator *pairs;
    fixture_string_iterator *rows;
    fixture_point point;
    graft_string key;
    OK(fixture_pairs(&pairs) || fixture_string_point_iterator_next(pairs, NULL, NULL) || fixture_string_point_iterator_next(pairs, &key, &point));
    CHECK(IS(key, "b") && point.y == 4 && fixture_string_point_iterator_next(pairs, NULL, NULL) == GRAFT_END);
    fixture_string_free(&key), fixture_string_point_iterator_free(pairs);
    OK(fixture_count(10, &count));
    GIVES(int64_t, 0, fixture_running);
    GIVES(int64_t, 0, fixture_int_iterator_next, count);
    GIVES(int64_t, 1, fixture_running);
    fixture_int_iterator_free(count);
    for (int64_t running = 1; running;) OK(fixture_running(&running));
    OK(fixture_rows(NULL, &rows));
    SAYS("row", fixture_string_iterator_next, rows);
    CHECK(fixture_string_iterator_next(rows, NULL) == GRAFT_ERROR && fixture_error_is(FIXTURE_ERR_LOCKED));
    fixture_string_iterator_free(rows);
    OK(fixture_count(20, &count));
    for (int i = 0; i < 13; i++) GIVES(int64_t, i, fixture_int_iterator_next, count);
    FAILS(fixture_int_iterator_next(count, NULL), GRAFT_PANIC, "unlucky");
    fixture_int_iterator_free(count);
}

static int add(void *counter, int64_t n, int64_t *result) { return fixture_counter_add(counter, n, result); }

static void *work(void *counter) {
    OK(fixture_meet());
    for (int i = 0; i < 100; i++) OK(fixture_apply(1, (fixture_int_to_int_func){add, counter}, NULL));
    return NULL;
}

static void threads(void) {
    fixture_counter *counter;
    pthread_t workers[4];
    OK(fixture_counter_new(&counter));
    for (int i = 0; i < 4; i++) OK(pthread_create(&workers[i], NULL, work, counter));
    for (int i = 0; i < 4; i++) OK(pthread_join(workers[i], NULL));
    GIVES(int64_t, 400, fixture_counter_add, counter, 0);
    fixture_counter_free(counter);
}

static void names(void) {
    CHECK(AWKWARD_MAX_ID == 1 && AWKWARD_MAX_ID_ == 2 && !memcmp(AWKWARD_VERSION, "1?" "?/ \0\xff", 8));
    GIVES(int64_t, 1, awkward_user_id);
    GIVES(int64_t, 2, awkward_user_id_);
    GIVES(int64_t, 3, awkward_u00dcber);
    GIVES(int64_t, 10, awkward_import, 1, 2, 3, 4);
    GIVES(int64_t, 6, awkward_hurry, NULL, 1, 2, 3);
    GIVES(int64_t, 3, awkward_class_lambda, &(awkward_class){.from = 1, .default_ = 5}, 2);
    SAYS("mine", awkward_graft_mode_);
}

#define RUN(name) (name(), CHECK(fixture_graft_live_handles() == 0), puts("ok " #name), fflush(stdout))

int main(void) {
    RUN(memory), RUN(constants), RUN(numbers), RUN(strings), RUN(binary), RUN(containers), RUN(signatures), RUN(structs);
    RUN(times), RUN(anything), RUN(changes), RUN(cycles), RUN(handles), RUN(errors), RUN(panics), RUN(contexts);
    RUN(callbacks), RUN(failing_callbacks), RUN(iterators), RUN(threads), RUN(names);
    return 0;
}
