// R looks for R_init_mxnd, and naming the Rust side here keeps the linker from dropping it.

void R_init_mxnd_extendr(void *dll);
void mxnd_start(void *dll);

void R_init_mxnd(void *dll) {
    R_init_mxnd_extendr(dll);
    mxnd_start(dll);
}
