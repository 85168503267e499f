// What an op means for the structure of a graph, whatever it computes.
#ifndef TG_TENSORFLOW_OPTIMIZER_ROLE_H
#define TG_TENSORFLOW_OPTIMIZER_ROLE_H

#include <stdbool.h>

typedef enum tg_role {
    TG_ROLE_COMPUTE,
    TG_ROLE_SHAPE, // It looks at no element of its inputs.
    TG_ROLE_IDENTITY,
    TG_ROLE_VIEW,   // TensorFlow runs it without touching an element.
    TG_ROLE_WAIT,   // May wait for work that no edge leads to, as a collective does.
    TG_ROLE_UPDATE, // Assigns, adds or subtracts a whole variable.
    TG_ROLE_WRITE,  // Changes its variables in another way.
    TG_ROLE_SPARSE_WRITE,

    // The rest compute nothing.
    TG_ROLE_CONSTANT,
    TG_ROLE_READ,
    TG_ROLE_NO_OP,
    TG_ROLE_SWITCH,
    TG_ROLE_MERGE,
    TG_ROLE_ENTER,
    TG_ROLE_EXIT,
    TG_ROLE_NEXT_ITERATION,
    TG_ROLE_TRIGGER,
    TG_ROLE_RESULT,
    TG_ROLE_PLUMBING,
} tg_role;

tg_role tg_role_of(const char *op);
int tg_role_least_inputs(tg_role role);
bool tg_role_computes(tg_role role);
bool tg_role_writes(tg_role role);

// An identity, or control flow that hands on the buffer of an input.
bool tg_role_passes_on(tg_role role);

// An identity or a view.
bool tg_role_is_free(tg_role role);

#endif
