// Follows the references of a Python object, and names those that the program's code names.
#pragma once

#include "holders/claims.h"
#include "holders/python_types.h"

void follow_object(struct node *node);
// Claims the local variables of a running frame.
void follow_locals(const char *frame, uint32_t path);
// NULL if the frame is only the interpreter's own, or is no frame.
const void *code_of_frame(const char *frame);
// Where its value stack begins.
const uintptr_t *after_locals(const char *frame, const void *code);

// Visits only what the collector would: the references that are certain to be counted.
void visit_counted_references(const struct node *node, reference_visitor *visit, void *argument);
