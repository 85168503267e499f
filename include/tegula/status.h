// The result of every call that can fail.
#ifndef TEGULA_STATUS_H
#define TEGULA_STATUS_H

#ifdef __cplusplus
extern "C" {
#endif

#define TG_API __attribute__((visibility("default")))
#define TG_MUST_USE __attribute__((warn_unused_result))

// The numbers are those of the canonical codes that TensorFlow and XLA use.
typedef enum tg_code {
    TG_OK = 0,
    TG_INVALID_ARGUMENT = 3,
    TG_NOT_FOUND = 5,
    TG_RESOURCE_EXHAUSTED = 8,
    TG_FAILED_PRECONDITION = 9,
    TG_UNIMPLEMENTED = 12,
    TG_INTERNAL = 13,
    TG_UNAVAILABLE = 14,
} tg_code;

// NULL means success. Whoever receives a failure returns it or frees it.
typedef struct tg_failure *tg_status;

TG_API tg_code tg_status_code(tg_status status);

// Valid until the status is freed. Empty for success.
TG_API const char *tg_status_message(tg_status status);

TG_API void tg_status_free(tg_status status);

#ifdef __cplusplus
}
#endif

#endif
