#include "daemon/exporter/http.h"

#include <errno.h>
#include <microhttpd.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/socket.h>
#include <zlib.h>

#include "common/common.h"

#define MAX_CONNECTIONS 32U
#define SILENCE_LIMIT_SECONDS 10U
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define GZIP_MEMORY_LEVEL 8

#define METRICS_TYPE "text/plain; version=0.0.4; charset=utf-8"
#define TEXT_TYPE "text/plain; charset=utf-8"

#if MHD_VERSION < 0x00097002
typedef int verdict;
#else
typedef enum MHD_Result verdict;
#endif

enum encoding {
    PLAIN,
    GZIP,
    N_ENCODINGS
};

struct gmd_http {
    struct MHD_Daemon *server;
    gmd_page_fn *get_page;
    void *context;

    /* The server's thread only. Oldest first. */
    struct MHD_Connection *connections[MAX_CONNECTIONS];
    size_t n_connections;
    /* Of the last page, or NULL. Shared, so that a flood neither copies nor compresses it anew. */
    struct MHD_Response *responses[N_ENCODINGS];
};

static void unlist(struct gmd_http *http, size_t index)
{
    memmove(&http->connections[index], &http->connections[index + 1],
            (--http->n_connections - index) * sizeof(struct MHD_Connection *));
}

/* The oldest makes way, so that clients that dribble or never read cannot lock a scraper out. */
static void admit(struct gmd_http *http, struct MHD_Connection *connection)
{
    if (http->n_connections == MAX_CONNECTIONS) {
        const union MHD_ConnectionInfo *oldest =
            MHD_get_connection_info(http->connections[0], MHD_CONNECTION_INFO_CONNECTION_FD);
        if (oldest)
            shutdown(oldest->connect_fd, SHUT_RDWR);
        unlist(http, 0);
    }
    http->connections[http->n_connections++] = connection;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **state,
                          enum MHD_ConnectionNotificationCode code)
{
    (void)state;
    struct gmd_http *http = context;

    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        admit(http, connection);
        return;
    }
    for (size_t i = 0; i < http->n_connections; i++)
        if (http->connections[i] == connection)
            unlist(http, i);
}

static bool accepts_gzip(struct MHD_Connection *connection)
{
    const char *list =
        MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_ACCEPT_ENCODING);
    const char *gzip = list ? strcasestr(list, "gzip") : NULL;
    if (!gzip)
        return false;

    const char *weight = strcasestr(gzip, "q=");
    return !weight || weight > strchrnul(gzip, ',') || strtod(weight + 2, NULL) > 0;
}

static bool compress_page(const struct gmd_buffer *page, struct gmd_buffer *out)
{
    z_stream stream = {.next_in = page->data, .avail_in = (uInt)page->size_bytes};
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, GZIP_MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return false;

    stream.avail_out = (uInt)deflateBound(&stream, stream.avail_in);
    bool is_done = gmd_buffer_reserve(out, stream.avail_out) == 0;
    stream.next_out = out->data;
    is_done = is_done && deflate(&stream, Z_FINISH) == Z_STREAM_END;
    out->size_bytes = stream.total_out;
    deflateEnd(&stream);
    return is_done;
}

/* These two return NULL for want of memory, and the first passes a NULL on. */
static struct MHD_Response *with_header(struct MHD_Response *response, const char *name,
                                        const char *value)
{
    if (!response || MHD_add_response_header(response, name, value) == MHD_YES)
        return response;
    MHD_destroy_response(response);
    return NULL;
}

static struct MHD_Response *new_response(const char *type, const void *body, size_t size_bytes)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(size_bytes, (void *)body, MHD_RESPMEM_MUST_COPY);

    response = with_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    response = with_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    return with_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
}

static verdict say(struct MHD_Connection *connection, unsigned status, const char *text)
{
    struct MHD_Response *response = new_response(TEXT_TYPE, text, strlen(text));
    if (!response)
        return MHD_NO;

    verdict result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static struct MHD_Response *encode(const struct gmd_buffer *page, enum encoding encoding)
{
    if (encoding == PLAIN)
        return new_response(METRICS_TYPE, page->data, page->size_bytes);

    struct gmd_buffer packed = {0};
    struct MHD_Response *response = NULL;
    if (compress_page(page, &packed))
        response = new_response(METRICS_TYPE, packed.data, packed.size_bytes);
    gmd_buffer_deinit(&packed);
    return with_header(response, MHD_HTTP_HEADER_CONTENT_ENCODING, "gzip");
}

/* A response lives on while a connection is sending it. */
static void drop_responses(struct gmd_http *http)
{
    for (size_t i = 0; i < N_ENCODINGS; i++) {
        if (http->responses[i])
            MHD_destroy_response(http->responses[i]);
        http->responses[i] = NULL;
    }
}

static verdict send_metrics(struct gmd_http *http, struct MHD_Connection *connection)
{
    const struct gmd_buffer *page;
    bool is_new;
    int r = http->get_page(http->context, &page, &is_new);
    if (r == -ESHUTDOWN)
        return say(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "gpumemd is stopping\n");
    if (r < 0 || is_new)
        drop_responses(http);

    enum encoding encoding = accepts_gzip(connection) ? GZIP : PLAIN;
    if (r == 0 && !http->responses[encoding])
        http->responses[encoding] = encode(page, encoding);
    if (!http->responses[encoding])
        return say(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "gpumemd is out of memory\n");
    return MHD_queue_response(connection, MHD_HTTP_OK, http->responses[encoding]);
}

/* Answering as soon as the headers are in means that no body is ever read. */
static verdict on_request(void *context, struct MHD_Connection *connection, const char *path,
                          const char *method, const char *version, const char *body,
                          size_t *body_bytes, /* NOLINT(readability-non-const-parameter) */
                          void **state)
{
    (void)version, (void)body, (void)body_bytes, (void)state;

    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
        return say(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "gpumemd serves only GET /metrics\n");
    if (strcmp(path, "/metrics") == 0)
        return send_metrics(context, connection);
    return say(connection, strcmp(path, "/") == 0 ? MHD_HTTP_OK : MHD_HTTP_NOT_FOUND,
               "gpumemd's metrics are at /metrics\n");
}

int gmd_http_start(struct gmd_http **out, int fd, gmd_page_fn *get_page, void *context)
{
    struct gmd_http *http = malloc(sizeof(*http));
    if (!http)
        return -ENOMEM;
    *http = (struct gmd_http){.get_page = get_page, .context = context};

    /* Its own limit is higher, as those that have made way are still closing. */
    errno = 0;
    http->server =
        MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, on_request,
                         http, MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT,
                         2 * MAX_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT, SILENCE_LIMIT_SECONDS,
                         MHD_OPTION_NOTIFY_CONNECTION, on_connection, http, MHD_OPTION_END);
    if (!http->server) {
        int r = errno ? -errno : -EINVAL;
        free(http);
        return r;
    }
    *out = http;
    return 0;
}

void gmd_http_stop(struct gmd_http *http)
{
    MHD_stop_daemon(http->server);
    drop_responses(http);
    free(http);
}
