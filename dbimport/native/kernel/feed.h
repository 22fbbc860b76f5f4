/* A virtual table that hands SQLite rows from memory. No Python in here. store/rows.py says what it is for. */
#ifndef DBIMPORT_FEED_H
#define DBIMPORT_FEED_H

#include "buffer.h"
#include "extension.h"
#include "packs.h"

#define TEN_COLUMNS(tens) "c" #tens "0, c" #tens "1, c" #tens "2, c" #tens "3, c" #tens "4, c" #tens "5, c" #tens "6, c" #tens "7, c" #tens "8, c" #tens "9"
#define FEED_COLUMNS TEN_COLUMNS() ", " TEN_COLUMNS(1) ", " TEN_COLUMNS(2) ", " TEN_COLUMNS(3)

typedef struct {
    Span rows;
    int columns;
    const char *codes; /* of packed rows, for each column: q for an int64, d for a double. NULL: the rows are Cells */
    Packer *packer;    /* if there is one, the rows are its Cells, which it fills anew for each */
    struct Cursor *reader;
} Feed;

typedef struct Cursor {
    Table *table; /* up to here, an sqlite3_vtab_cursor */
    const Routine *api;
    Feed *feed;
    Span rows;
    size_t row_bytes;
    int columns;
    const char *codes;
} Cursor;

#ifdef _MSC_VER
#define THREAD_LOCAL __declspec(thread)
#else
#define THREAD_LOCAL _Thread_local
#endif

/* The first scan of the table on this thread takes these rows. Any other scan finds it empty. */
static THREAD_LOCAL Feed *offered_feed;

static void offer_feed(Feed *feed) { offered_feed = feed; }

static void let_go(Cursor *cursor) {
    if (cursor->feed) cursor->feed->reader = NULL;
    cursor->feed = NULL, cursor->rows = (Span){0};
}

/* After this, a statement that is still open gets no more rows. Its current row's strings are not SQLite's own, so a
 * caller that feeds strings must finish its statement first, as an INSERT does. */
static void withdraw_feed(Feed *feed) {
    offered_feed = NULL;
    if (feed->reader) let_go(feed->reader);
}

static int feed_connect(void *db, void *api, int count, const char *const *arguments, Table **table, char **error) {
    int status = ((int (*)(void *, const char *))((const Routine *)api)[DECLARE_VTAB])(db, "CREATE TABLE x(" FEED_COLUMNS ")");
    if (status != OK) return status;
    if (!(*table = calloc(1, sizeof **table))) return NO_MEMORY;
    (*table)->api = api;
    return OK;
}

static int feed_best_index(Table *table, void *plan) { return OK; }

static int feed_disconnect(Table *table) { return free(table), OK; }

static int feed_open(Table *table, Cursor **cursor) {
    if (!(*cursor = calloc(1, sizeof **cursor))) return NO_MEMORY;
    (*cursor)->api = table->api;
    return OK;
}

static int feed_close(Cursor *cursor) { return let_go(cursor), free(cursor), OK; }

static int feed_filter(Cursor *cursor, int plan, const char *plan_name, int count, void **arguments) {
    let_go(cursor);
    Feed *feed = cursor->feed = offered_feed;
    if (!feed) return OK;
    offered_feed = NULL, feed->reader = cursor;
    cursor->rows = feed->rows, cursor->columns = feed->columns, cursor->codes = feed->codes;
    cursor->row_bytes = (size_t)feed->columns * (feed->codes ? 8 : sizeof(Cell));
    return OK;
}

static int feed_eof(Cursor *cursor) { return cursor->rows.at == cursor->rows.end; }

static int feed_next(Cursor *cursor) {
    if (feed_eof(cursor)) return OK;
    Packer *packer = cursor->feed->packer;
    if (!packer || !pack_next(packer)) cursor->rows.at += cursor->row_bytes;
    return OK;
}

static inline int give_integer(const Routine *api, void *result, long long value) {
    return ((void (*)(void *, long long))api[RESULT_INT64])(result, value), OK;
}

static inline int give_real(const Routine *api, void *result, double value) {
    return ((void (*)(void *, double))api[RESULT_DOUBLE])(result, value), OK;
}

/* With no destructor, SQLite reads the bytes where they are. */
static inline int give_bytes(Routine routine, void *result, const Cell *cell) {
    return ((void (*)(void *, const char *, int, void (*)(void *)))routine)(result, cell->bytes, cell->size, NULL), OK;
}

/* A column that is given nothing is NULL, as is a NaN. */
static int feed_column(Cursor *cursor, void *result, int column) {
    const Routine *api = cursor->api;
    const uint8_t *row = cursor->rows.at;
    if (!row || column >= cursor->columns) return OK;
    if (cursor->codes && cursor->codes[column] == 'd') return give_real(api, result, load_double(row + 8 * column));
    if (cursor->codes) return give_integer(api, result, (long long)load_u64(row + 8 * column));
    const Cell *cell = (const Cell *)row + column;
    switch (cell->type) {
    case INTEGER_CELL: return give_integer(api, result, cell->integer);
    case REAL_CELL: return give_real(api, result, cell->real);
    case TEXT_CELL: return give_bytes(api[RESULT_TEXT], result, cell);
    case BLOB_CELL: return give_bytes(api[RESULT_BLOB], result, cell);
    default: return OK;
    }
}

static int feed_rowid(Cursor *cursor, long long *rowid) { return *rowid = -(long long)span_size(cursor->rows), OK; }

/* With no `create`, the table exists under the module's name on each connection, and never in a file's schema. */
static const Module feed_module = {
    .version = 1,
    .connect = (Routine)feed_connect,
    .best_index = (Routine)feed_best_index,
    .disconnect = (Routine)feed_disconnect,
    .open = (Routine)feed_open,
    .close = (Routine)feed_close,
    .filter = (Routine)feed_filter,
    .next = (Routine)feed_next,
    .eof = (Routine)feed_eof,
    .column = (Routine)feed_column,
    .rowid = (Routine)feed_rowid,
};

static int add_feed(void *db, const Routine *api) {
    return ((int (*)(void *, const char *, const Module *, const void *))api[CREATE_MODULE])(db, "_dbimport_feed", &feed_module, api);
}

#endif
