// What is known of each vendor's accelerators before looking at a machine.
#ifndef TG_DISCOVER_VENDOR_H
#define TG_DISCOVER_VENDOR_H

#include <stdbool.h>
#include <stdint.h>

struct tg_survey;

// A range of PCI device ids. A list of them ends with one whose `last` is 0.
typedef struct tg_model {
    uint16_t first;
    uint16_t last;
    const char *name; // Or NULL.
    const char *type; // As Ray calls it, or NULL.
    int cores;        // Parts that have ids of their own, if there are several.
    int capability;   // Like 90 for CUDA's 9.0, or 0.
} tg_model;

typedef enum tg_syntax {
    TG_SYNTAX_UUIDS = 1 << 0,     // Or unique beginnings of them.
    TG_SYNTAX_ONE_KIND = 1 << 1,  // An entry of another kind than the first is bad.
    TG_SYNTAX_RANGES = 1 << 2,    // 3-5
    TG_SYNTAX_ANY_TAIL = 1 << 3,  // What follows an entry's digits is ignored.
    TG_SYNTAX_NO_SPACES = 1 << 4, // A space makes an entry bad.
    TG_SYNTAX_SELECTOR = 1 << 5,  // No list at all, but terms like level_zero:0;!opencl:*
    TG_SYNTAX_EMPTY_IS_ALL = 1 << 6,
} tg_syntax;

typedef enum tg_reaction {
    TG_ENDS_LIST,
    TG_IS_IGNORED,
    TG_HIDES_ALL,
    TG_IS_ERROR, // The vendor's library would not start.
} tg_reaction;

typedef enum tg_order {
    TG_ORDER_KEPT,
    TG_ORDER_IGNORED,
    TG_ORDER_RISING, // This and the next are required.
    TG_ORDER_CONSECUTIVE,
} tg_order;

// A variable that says which devices a process may use.
typedef struct tg_filter {
    const char *names[3]; // The first that is set counts.
    unsigned syntax;
    tg_reaction on_bad_entry;
    tg_reaction on_repeat;
    tg_order order;
} tg_filter;

// How many one task may ask for.
typedef enum tg_amounts {
    TG_AMOUNTS_SHARED, // Whole ones, or a fraction of one.
    TG_AMOUNTS_WHOLE,
    TG_AMOUNTS_DOUBLING, // 1, 2, 4 or 8.
} tg_amounts;

// A list of them ends with one that has no name.
typedef struct tg_instance {
    const char *name;
    int count;
} tg_instance;

enum {
    TG_MAX_FILTERS = 2
};

typedef struct tg_vendor {
    const char *name;  // Of the family, like "nvidia".
    const char *title; // Of one accelerator, where the model is not known.
    uint16_t pci_id;
    // Its display controllers and processing accelerators all count, and not only the models.
    bool takes_classes;
    const tg_model *models;
    const char *node;    // Or NULL. With a number after it, no other vendor has such a file.
    const char *control; // Or NULL. A node that all of them need.
    const char *driver;  // Its name, for those who lack it.
    void (*examine)(struct tg_survey *survey); // Its quirks, or NULL.

    // Each counts among those that the one before has left.
    tg_filter filters[TG_MAX_FILTERS];
    int written_filter;

    const char *resource; // Ray's.
    const char *type;     // Or NULL. Of all of its accelerators.
    tg_amounts amounts;
    bool aligns_groups;           // Those of a task start at a multiple of their number.
    bool bounds_process;          // A process must be told the shape of its chips.
    const tg_instance *instances; // Of EC2, or NULL.
} tg_vendor;

extern const tg_vendor tg_vendors[];
extern const int tg_vendor_count;

// These give NULL if there is none.
const tg_vendor *tg_vendor_named(const char *name);
const tg_model *tg_vendor_model(const tg_vendor *vendor, unsigned device_id);
const tg_instance *tg_vendor_instance(const tg_vendor *vendor, const char *name);

// NULL if a task may ask for so many, and otherwise what the amount must be.
const char *tg_vendor_check_amount(const tg_vendor *vendor, double amount);

#endif
