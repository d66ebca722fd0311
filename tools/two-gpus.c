// Shows the first GPU twice, each with a context of its own, to test mx.gpu(1) on one card.
// tools/two-gpus builds it. REAL is the path of the driver.

#include <dlfcn.h>

#define CALL(name, ...) ((int (*)())dlsym(dlopen(REAL, RTLD_NOW), #name))(__VA_ARGS__)

int cuDeviceGetCount(int *count) {
    int status = CALL(cuDeviceGetCount, count);
    *count = status == 0 ? 2 : 0;
    return status;
}

int cuDeviceGet(int *device, int ordinal) {
    int status = CALL(cuDeviceGet, device, ordinal == 1 ? 0 : ordinal);
    *device = ordinal;
    return status;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    return CALL(cuDeviceGetAttribute, value, attribute, 0);
}

int cuDeviceGetName(char *name, int len, int device) {
    return CALL(cuDeviceGetName, name, len, 0);
}

int cuDeviceTotalMem_v2(void *bytes, int device) {
    return CALL(cuDeviceTotalMem_v2, bytes, 0);
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
    static void *second;
    if (device == 0) return CALL(cuDevicePrimaryCtxRetain, context, 0);
    int status = second ? 0 : CALL(cuCtxCreate_v2, &second, 0, 0);
    *context = second;
    return status;
}
