// Labels a thread with the name of its `threading.Thread`, of which the kernel learns 15 bytes, and none before 3.14.
//
// It reads the object's memory, since a hook may run no Python code.
#pragma once

#include "heap/threads.h"

// Only its thread uses it.
struct thread_object {
    const char *frame; // of `Thread._bootstrap`, whose `self` it is; NULL in other threads
    const void *key, *name; // the strings "_name" and its value, as last seen
    size_t index;           // of that key among the attributes
    int32_t tid;            // of the thread that has been given the name
};

// For a thread whose outermost frame may have changed. Both are NULL if that is not known.
void thread_object_find(struct thread_object *object, const char *outermost_frame, const void *code);
// Cheap if the name is unchanged. The calling thread is attached, and in the core.
void thread_object_pass_name(struct thread_object *object, struct thread *thread);
