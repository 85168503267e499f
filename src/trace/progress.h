// One line on a terminal or in a notebook, once compiling has gone on for two seconds. Batches that
// follow each other closely count as one wait. Any thread may call these, the pool's too.
#ifndef TG_TRACE_PROGRESS_H
#define TG_TRACE_PROGRESS_H

void tg_progress_begin(int kernels);
// With 0 it only looks at the clock.
void tg_progress_advance(int kernels);
void tg_progress_end(void);

// Standard error leads to a person, though it is no terminal.
void tg_progress_assume_reader(void);

#endif
