// bcryptprimitives.dll, for a Wine as old as Debian 12's. Rust seeds its hash tables from it.

#include <windows.h>

#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *bytes, SIZE_T count) {
    return RtlGenRandom(bytes, (ULONG)count);
}
