/* longjmp needs WebAssembly exceptions, which componentize-py cannot link. Pillow uses it only for libjpeg's fatal
 * errors, so such an error stops the server with a message. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

typedef int jmp_buf[1];

#define setjmp(buffer) 0
#define longjmp(buffer, value) (fputs("Pillow: libjpeg failed on an invalid JPEG image\n", stderr), abort())
