// A mock of NVIDIA's driver, with just enough to count its devices.

int cuInit(unsigned flags) { return 0; }

int cuDriverGetVersion(int *version) {
    *version = 12040;
    return 0;
}

int cuDeviceGetCount(int *count) {
    *count = 3;
    return 0;
}
