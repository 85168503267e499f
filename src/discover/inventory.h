// The accelerators of a machine, from sysfs, device nodes and the vendors' tools. Nothing here
// loads a vendor's library or opens a device. All of it runs inside an arena run.
#ifndef TG_DISCOVER_INVENTORY_H
#define TG_DISCOVER_INVENTORY_H

#include "discover/probe.h"
#include "discover/vendor.h"

// A chip, or a slice of one. What is not known is "", 0 or, for the NUMA node, -1.
typedef struct tg_accelerator {
    int index; // In the inventory.
    const char *name;
    const char *type;
    const char *uuid;
    const char *bus_address; // Like "0000:3b:00.0".
    const char *bus_path;    // Through the bridges above it.
    int numa_node;
    int64_t memory_bytes;
    int capability;
    int cores;
    TG_LIST(struct tg_accelerator *) links; // Those that it reaches other than over PCI.
    const char *problem;                    // Why this process cannot use it, or NULL.

    // Its first number in the vendor's variable, or -1 while that is to follow from its position.
    int number;
    const char *whole_uuid; // Of a slice's chip, and otherwise NULL.
    const char *node;       // The file that a process needs, or NULL if it has no driver.
} tg_accelerator;

bool tg_accelerator_is_linked(const tg_accelerator *a, const tg_accelerator *b);

// What a process can be given: a usable accelerator, or one of its cores.
typedef struct tg_unit {
    const char *id;
    int number;
    int position;                // In the inventory.
    const tg_accelerator *owner; // NULL if only a variable speaks of it.
} tg_unit;

typedef TG_LIST(tg_unit) tg_units;

// Of one vendor, in its own order.
typedef struct tg_inventory {
    const tg_vendor *vendor;
    TG_LIST(tg_accelerator *) accelerators;
    tg_units units;
    tg_text notes;        // What could not be found out, and why.
    bool is_order_unsure; // The vendor's library may number them otherwise.
    bool names_by_uuid;   // Numbers would not do as ids.
} tg_inventory;

typedef struct tg_pci_function {
    const char *address;
    unsigned vendor_id;
} tg_pci_function;

// What all vendors' inventories start from.
typedef struct tg_machine {
    const tg_probe *probe;
    TG_LIST(tg_pci_function) functions; // By address.
} tg_machine;

tg_machine tg_machine_scan(tg_arena *arena, const tg_probe *probe);

tg_inventory tg_inventory_take(tg_arena *arena, const tg_machine *machine, const tg_vendor *vendor);

#endif
