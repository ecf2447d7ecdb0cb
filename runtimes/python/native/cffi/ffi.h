/* libffi has no WASI port. Compiled cffi modules, such as cryptography's, call C directly and do not need it.
 * With this header, preparing a dynamic call or a callback fails, and cffi raises an exception. */
#pragma once

#include <stddef.h>
#include <stdlib.h>

typedef struct ffi_type {
    size_t size;
    unsigned short alignment;
    unsigned short type;
    struct ffi_type **elements;
} ffi_type;

typedef enum { FFI_OK, FFI_BAD_TYPEDEF, FFI_BAD_ABI } ffi_status;
typedef enum { FFI_DEFAULT_ABI = 1 } ffi_abi;
typedef unsigned long ffi_arg;

typedef struct {
    ffi_abi abi;
    unsigned nargs;
    ffi_type **arg_types;
    ffi_type *rtype;
} ffi_cif;

typedef struct {
    void *user_data;
} ffi_closure;

#define FFI_TYPE_STRUCT 13

#define DEFINE_FFI_TYPE(name, type) static ffi_type ffi_type_##name = {sizeof(type), _Alignof(type), 0, NULL}
DEFINE_FFI_TYPE(void, char);
DEFINE_FFI_TYPE(uint8, unsigned char);
DEFINE_FFI_TYPE(sint8, signed char);
DEFINE_FFI_TYPE(uint16, unsigned short);
DEFINE_FFI_TYPE(sint16, short);
DEFINE_FFI_TYPE(uint32, unsigned);
DEFINE_FFI_TYPE(sint32, int);
DEFINE_FFI_TYPE(uint64, unsigned long long);
DEFINE_FFI_TYPE(sint64, long long);
DEFINE_FFI_TYPE(float, float);
DEFINE_FFI_TYPE(double, double);
DEFINE_FFI_TYPE(longdouble, long double);
DEFINE_FFI_TYPE(pointer, void *);

/* cffi prepares every function type when it loads a module, so that must succeed. */
#define ffi_prep_cif(...) FFI_OK
#define ffi_prep_cif_var(...) FFI_BAD_ABI
#define ffi_prep_closure(...) FFI_BAD_ABI
#define ffi_prep_closure_loc(...) FFI_BAD_ABI

#define ffi_call(...)                                                                                   \
    do {                                                                                                \
        PyGILState_STATE state = PyGILState_Ensure();                                                   \
        PyErr_SetString(PyExc_NotImplementedError, "cffi cannot call a function pointer in WebAssembly"); \
        PyGILState_Release(state);                                                                      \
    } while (0)
