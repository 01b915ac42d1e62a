// Messages over standard input and output, each after a header that gives its length.
#ifndef RW_CLI_LSP_TRANSPORT_H
#define RW_CLI_LSP_TRANSPORT_H

#include "cli/messages.h"

// The input that has been read and not yet taken, and how much of the next message it holds.
typedef struct Transport {
    int input, output;
    char *data;
    size_t start, end, capacity;
    size_t length; // from the header
    bool in_header, has_length, in_body;
    const char *fault;  // in the framing, and not yet taken
    bool is_recovering; // from a fault: all is skipped until the next Content-Length
    bool has_ended;     // no more will come
    bool is_broken;     // no more can be sent
} Transport;

// Takes the two streams for itself, so that nothing else can read the protocol or print into it.
bool transport_open(Transport *transport);
void transport_close(Transport *transport);

// Whether transport_receive would give something without waiting.
bool transport_has_message(Transport *transport);

// `data` lasts until the transport is next used.
typedef struct Received {
    const char *fault; // or NULL
    const char *data;
    size_t size;
} Received;

// False at the end of the input.
bool transport_receive(Transport *transport, Received *received);
void transport_send(Transport *transport, const char *body);

#endif
