// Gives each block to the first path that reaches it, breadth first, and notes those that another path reaches too.
#pragma once

#include "holders/paths.h"

// Where a reference is kept: in a node, or else in a root.
struct source {
    struct node *node;
    uint32_t path;
};

extern struct claims {
    uint32_t *queue; // every claimed node, each after its parent
    uint32_t count;
    uint32_t *doubts; // nodes that a word may point to; they go to its owner unless a surer reference turns up
    uint32_t doubt_count;
    bool notes_sharing; // off for roots that hold stale pointers
    bool has_sharing;
    bool has_gaps;      // some memory that may hold pointers could not be read
} claims;

void claims_init(void);

HOT struct source source_of(struct node *node) { return (struct source){node, node->path}; }
HOT struct source root_source(uint32_t path) { return (struct source){NULL, path}; }

// These take any node, and do no more than note the sharing if it is claimed already.
void claim_object(struct node *node, struct source source, struct step step);
// A block that is no object.
void claim_block(struct node *node, struct source source);
// Either kind, by a reference that has no name.
void claim(struct node *node, struct source source);

// Gives the node a path without queueing it, so that no other reference can. `queue_node` must follow.
void reserve_node(struct node *node, uint32_t path);
HOT void queue_node(struct node *node) { claims.queue[claims.count++] = number_of_node(node); }
// Claims an object that is only a part of its owner, such as its dictionary, with no step of its own.
void join_owner(struct node *node, struct node *owner);
void doubt(struct node *node, struct node *owner);

// The unclaimed or claimed node that a word can be a reference to, or NULL.
struct node *node_for_word(uintptr_t word);
// Takes every word for a pointer, as a conservative collector does.
void follow_words(struct span span, struct source source);
// The same for a root, which may be sparse and may have live blocks in it.
void follow_root(struct span span, uint32_t path);
