#include "cli/lsp/transport.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "cli/lsp/memory.h"

#define LENGTH_FIELD "Content-Length:"

enum {
    READ_SIZE = 1 << 16,
    LONGEST_HEADER_LINE = 4096,
    LONGEST_MESSAGE = 1 << 30,
    FIELD_SIZE = sizeof LENGTH_FIELD - 1,
};

bool transport_open(Transport *transport) {
    *transport = (Transport){.input = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0),
                             .output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0),
                             .data = resize_or_exit(NULL, READ_SIZE),
                             .capacity = READ_SIZE};
    int nothing = open("/dev/null", O_RDONLY);
    bool done = transport->input >= 0 && transport->output >= 0 && nothing >= 0 &&
                dup2(nothing, STDIN_FILENO) >= 0 && dup2(STDERR_FILENO, STDOUT_FILENO) >= 0;
    if (!done)
        complain("cannot take over standard input and output: %s", strerror(errno));
    if (nothing >= 0)
        (void)close(nothing);
    return done;
}

void transport_close(Transport *transport) {
    free(transport->data);
}

static void note_fault(Transport *transport, const char *fault) {
    if (!transport->is_recovering)
        transport->fault = fault;
    transport->is_recovering = true;
}

// Where the line has the length's field, or its size.
static size_t find_length_field(const char *line, size_t size) {
    for (size_t at = 0; at + FIELD_SIZE <= size; at++)
        if (strncasecmp(line + at, LENGTH_FIELD, FIELD_SIZE) == 0)
            return at;
    return size;
}

static bool is_field(const char *line, size_t size) {
    size_t at = 0;
    while (at < size && (isalnum((unsigned char)line[at]) || line[at] == '-'))
        at++;
    return at > 0 && at < size && line[at] == ':';
}

static void read_length(Transport *transport, const char *value, const char *end) {
    while (value < end && *value == ' ')
        value++;
    const char *digit = value;
    size_t length = 0;
    for (; digit < end && isdigit((unsigned char)*digit) && length <= LONGEST_MESSAGE; digit++)
        length = 10 * length + (size_t)(*digit - '0');
    transport->length = length;
    transport->has_length = digit > value && digit == end && length <= LONGEST_MESSAGE;
    transport->is_recovering = false;
    if (!transport->has_length)
        note_fault(transport, "Content-Length must be a number of bytes, up to 1 GiB");
}

static void end_header(Transport *transport) {
    if (transport->in_header && !transport->has_length)
        note_fault(transport, "a message's header has no Content-Length");
    transport->in_body = transport->has_length;
    transport->in_header = transport->has_length = false;
}

// A body has no line end after it, so what is left of a bad message may run into the next header.
static void read_header_line(Transport *transport, const char *line, size_t size) {
    while (size > 0 && isspace((unsigned char)line[size - 1]))
        size--;
    if (size == 0) {
        end_header(transport);
        return;
    }
    transport->in_header = true;
    size_t field = find_length_field(line, size);
    if (!is_field(line, size))
        note_fault(transport, "expected a header, such as Content-Length");
    if (field < size)
        read_length(transport, line + field + FIELD_SIZE, line + size);
}

// Whether a whole message, or a fault, is among what has been read.
static bool is_ready(Transport *transport) {
    while (!transport->fault && !transport->in_body) {
        const char *line = transport->data + transport->start;
        size_t size = transport->end - transport->start;
        const char *end = memchr(line, '\n', size);
        if (!end && size > LONGEST_HEADER_LINE) {
            note_fault(transport, "a line of a header is too long");
            transport->start = transport->end - LONGEST_HEADER_LINE;
        }
        if (!end)
            return transport->fault != NULL;
        transport->start += (size_t)(end - line) + 1;
        read_header_line(transport, line, (size_t)(end - line));
    }
    return transport->fault || transport->end - transport->start >= transport->length;
}

static void make_room(Transport *transport) {
    if (transport->start > 0)
        memmove(transport->data, transport->data + transport->start,
                transport->end - transport->start);
    transport->end -= transport->start;
    transport->start = 0;
    if (transport->capacity - transport->end < READ_SIZE) {
        transport->capacity *= 2;
        transport->data = resize_or_exit(transport->data, transport->capacity);
    }
}

// `timeout` is poll's. False if nothing came.
static bool read_more(Transport *transport, int timeout) {
    struct pollfd input = {transport->input, .events = POLLIN};
    if (transport->has_ended || poll(&input, 1, timeout) <= 0)
        return false;
    make_room(transport);
    ssize_t count = read(transport->input, transport->data + transport->end,
                         transport->capacity - transport->end);
    if (count > 0)
        transport->end += (size_t)count;
    else
        transport->has_ended = count == 0 || (errno != EINTR && errno != EAGAIN);
    return count > 0;
}

bool transport_has_message(Transport *transport) {
    while (!is_ready(transport))
        if (!read_more(transport, 0))
            return false;
    return true;
}

bool transport_receive(Transport *transport, Received *received) {
    while (!is_ready(transport)) {
        if (transport->has_ended)
            return false;
        read_more(transport, -1);
    }
    *received = (Received){.fault = transport->fault};
    transport->fault = NULL;
    if (received->fault)
        return true;
    received->data = transport->data + transport->start;
    received->size = transport->length;
    transport->start += transport->length;
    transport->in_body = false;
    return true;
}

static void write_all(Transport *transport, const char *data, size_t size) {
    while (size > 0 && !transport->is_broken) {
        ssize_t count = write(transport->output, data, size);
        if (count >= 0) {
            data += count;
            size -= (size_t)count;
        } else if (errno == EAGAIN) { // an editor may hand over a pipe that does not block
            (void)poll(&(struct pollfd){transport->output, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            transport->is_broken = true;
            complain("cannot write standard output: %s", strerror(errno));
        }
    }
}

void transport_send(Transport *transport, const char *body) {
    char header[FIELD_SIZE + 32];
    int size = snprintf(header, sizeof header, LENGTH_FIELD " %zu\r\n\r\n", strlen(body));
    write_all(transport, header, (size_t)size);
    write_all(transport, body, strlen(body));
}
