/* An SQLite extension links to nothing: it is given a table of routines, which only ever grows at its end. The few
 * parts of that interface that are needed are declared here, so that the kernel builds without SQLite's headers.
 */
#ifndef DBIMPORT_EXTENSION_H
#define DBIMPORT_EXTENSION_H

#include <stddef.h>

typedef void (*Routine)(void);
enum { CREATE_MODULE = 47, DECLARE_VTAB = 50, RESULT_BLOB = 78, RESULT_DOUBLE = 79, RESULT_INT64 = 83, RESULT_TEXT = 85 };
enum { AGGREGATE_CONTEXT = 0, CREATE_FUNCTION = 45, VALUE_DOUBLE = 105, VALUE_INT64 = 107, VALUE_TYPE = 113 };
enum { RESULT_ERROR_NOMEM = 137, VALUE_BYTES = 103, VALUE_TEXT = 109 };
enum { OK = 0, NO_MEMORY = 7, UTF8 = 1, INTEGER_TYPE = 1, NULL_TYPE = 5 };

typedef struct {
    const void *module;
    int references;
    char *error; /* up to here, an sqlite3_vtab */
    const Routine *api;
} Table;

typedef struct {
    int version;
    Routine create, connect, best_index, disconnect, destroy, open, close, filter, next, eof, column, rowid;
    Routine for_writing[7];
} Module;

#ifdef __has_include
#if __has_include(<sqlite3ext.h>)
#include <sqlite3ext.h>
#define CHECK_PLACE(name, place) \
    _Static_assert(offsetof(sqlite3_api_routines, name) == place * sizeof(Routine), "the place of " #name)
CHECK_PLACE(aggregate_context, AGGREGATE_CONTEXT);
CHECK_PLACE(create_function, CREATE_FUNCTION);
CHECK_PLACE(create_module, CREATE_MODULE);
CHECK_PLACE(declare_vtab, DECLARE_VTAB);
CHECK_PLACE(result_blob, RESULT_BLOB);
CHECK_PLACE(result_double, RESULT_DOUBLE);
CHECK_PLACE(result_error_nomem, RESULT_ERROR_NOMEM);
CHECK_PLACE(result_int64, RESULT_INT64);
CHECK_PLACE(result_text, RESULT_TEXT);
CHECK_PLACE(value_bytes, VALUE_BYTES);
CHECK_PLACE(value_text, VALUE_TEXT);
CHECK_PLACE(value_double, VALUE_DOUBLE);
CHECK_PLACE(value_int64, VALUE_INT64);
CHECK_PLACE(value_type, VALUE_TYPE);
_Static_assert(offsetof(Table, api) == sizeof(sqlite3_vtab), "the size of sqlite3_vtab");
_Static_assert(offsetof(Module, rowid) == offsetof(sqlite3_module, xRowid), "the place of xRowid");
_Static_assert(sizeof(Module) == offsetof(sqlite3_module, xSavepoint), "the size of version 1 of sqlite3_module");
#endif
#endif

#endif
