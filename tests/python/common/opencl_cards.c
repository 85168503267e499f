// Takes the place of the OpenCL loader, and links to the real one. It gives the devices the PCI
// addresses 0000:3b:00.0 and up, in the order in which they are first asked about.
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

enum {
    EXTENSIONS = 0x1030,
    PCI_BUS_INFO = 0x410f,
    MOST_DEVICES = 8,
};

static int32_t answer(const void *value, size_t size, void *out_value, size_t *out_size) {
    if (out_value) {
        memcpy(out_value, value, size);
    }
    if (out_size) {
        *out_size = size;
    }
    return 0;
}

int32_t clGetDeviceInfo(void *device, uint32_t what, size_t size, void *out_value,
                        size_t *out_size) {
    static void *devices[MOST_DEVICES];
    static const char extensions[] = "cl_khr_pci_bus_info";
    uint32_t number = 0;
    while (number < MOST_DEVICES - 1 && devices[number] && devices[number] != device) {
        number++;
    }
    devices[number] = device;
    if (what == EXTENSIONS) {
        return answer(extensions, sizeof extensions, out_value, out_size);
    }
    if (what == PCI_BUS_INFO) {
        return answer((uint32_t[4]){0, 0x3b + number}, sizeof(uint32_t[4]), out_value, out_size);
    }
    __typeof__(clGetDeviceInfo) *real = (__typeof__(real))dlsym(RTLD_NEXT, "clGetDeviceInfo");
    return real(device, what, size, out_value, out_size);
}
