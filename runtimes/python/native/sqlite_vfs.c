/* Replaces the locks and the random numbers of the SQLite in libpython.
 *
 * That build locks with a directory that other programs ignore, and has a constant random seed. libpython exports none
 * of SQLite's functions, so this module reaches the default VFS through a connection, and modifies it in place. */
#include <Python.h>
#include <sqlite3.h>

/* The first fields of `pysqlite_Connection` and of `struct sqlite3`. */
typedef struct {
    PyObject_HEAD
    struct {
        sqlite3_vfs *vfs;
    } *database;
} Connection;

static sqlite3_vfs original_vfs;
static sqlite3_io_methods original_methods;
static sqlite3_io_methods locking_methods;
static PyObject *lock_type;

/* The lock object is stored after the original file structure. */
static PyObject **get_lock(sqlite3_file *file) {
    return (PyObject **)((char *)file + original_vfs.szOsFile);
}

/* Returns the result of `lock.name(level)`, or SQLITE_IOERR_LOCK if it raises an exception. */
static int call_lock_method(sqlite3_file *file, const char *name, int level) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *pending_exception = PyErr_GetRaisedException();
    PyObject *result = PyObject_CallMethod(*get_lock(file), name, "i", level);
    int code = result ? PyLong_AsInt(result) : SQLITE_IOERR_LOCK;
    Py_XDECREF(result);
    PyErr_SetRaisedException(pending_exception);
    PyGILState_Release(state);
    return code;
}

static int lock_file(sqlite3_file *file, int level) {
    return call_lock_method(file, "raise_level", level);
}

static int unlock_file(sqlite3_file *file, int level) {
    return call_lock_method(file, "lower_level", level);
}

static int check_reserved_lock(sqlite3_file *file, int *is_reserved) {
    *is_reserved = call_lock_method(file, "is_reserved", 0);
    return *is_reserved == SQLITE_IOERR_LOCK ? SQLITE_IOERR_CHECKRESERVEDLOCK : SQLITE_OK;
}

static int close_file(sqlite3_file *file) {
    PyGILState_STATE state = PyGILState_Ensure();
    Py_CLEAR(*get_lock(file));
    PyGILState_Release(state);
    return original_methods.xClose(file);
}

static int open_file(sqlite3_vfs *vfs, sqlite3_filename path, sqlite3_file *file, int flags, int *output_flags) {
    int code = original_vfs.xOpen(vfs, path, file, flags, output_flags);
    if (code != SQLITE_OK || !path || !(flags & SQLITE_OPEN_MAIN_DB)) {
        return code;
    }
    locking_methods = original_methods = *file->pMethods;
    locking_methods.xLock = lock_file;
    locking_methods.xUnlock = unlock_file;
    locking_methods.xCheckReservedLock = check_reserved_lock;
    locking_methods.xClose = close_file;
    file->pMethods = &locking_methods;

    PyGILState_STATE state = PyGILState_Ensure();
    *get_lock(file) = PyObject_CallFunction(lock_type, "s", path);
    PyGILState_Release(state);
    return *get_lock(file) ? SQLITE_OK : SQLITE_CANTOPEN;
}

static int get_random_bytes(sqlite3_vfs *vfs, int size, char *buffer) {
    return getentropy(buffer, size) == 0 ? size : 0;
}

/* install(connection, lock_type) */
static PyObject *install(PyObject *module, PyObject *arguments) {
    Connection *connection;
    if (!PyArg_ParseTuple(arguments, "OO", &connection, &lock_type)) {
        return NULL;
    }
    Py_INCREF(lock_type);
    sqlite3_vfs *vfs = connection->database->vfs;
    if (strncmp(vfs->zName, "unix", 4) != 0) {
        return PyErr_Format(PyExc_RuntimeError, "the layout of SQLite's connection has changed");
    }
    original_vfs = *vfs;
    vfs->szOsFile += 8;
    vfs->xOpen = open_file;
    vfs->xRandomness = get_random_bytes;
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"install", install, METH_VARARGS, NULL}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_toolpen_sqlite_vfs", NULL, 0, methods};

PyMODINIT_FUNC PyInit__toolpen_sqlite_vfs(void) {
    return PyModuleDef_Init(&definition);
}
