// Loads and unloads mxnd.dll as R does. It cannot call into the library, which needs a real R.

#include <stdio.h>
#include <windows.h>

static int fail(const char *problem) {
    fprintf(stderr, "mxnd.dll %s (error %lu).\n", problem, GetLastError());
    return 1;
}

int main(void) {
    HMODULE library = LoadLibraryA("mxnd.dll");
    if (!library) return fail("did not load");
    if (!GetProcAddress(library, "R_init_mxnd")) return fail("lacks its entry point");
    if (GetProcAddress(library, "cuInit")) return fail("exports a symbol of CUDA's");
    FreeLibrary(library);
    if (!GetModuleHandleA("mxnd.dll")) return fail("was unloaded");
    return 0;
}
