// R looks for R_init_mxnd, and naming the Rust side here keeps the linker from dropping it.

void R_init_mxnd_extendr(void *dll);
void mxnd_start(void *dll);

#ifdef _WIN32
#include <windows.h>

// Threads and finalizers outlive dyn.unload(), so the library must stay loaded. On Linux a flag of
// the linker does this.
__attribute__((constructor)) static void stay_loaded(void) {
    static HMODULE self;
    DWORD flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;
    GetModuleHandleExW(flags, (LPCWSTR)&self, &self);
}
#endif

void R_init_mxnd(void *dll) {
    R_init_mxnd_extendr(dll);
    mxnd_start(dll);
}
