#include "ops/heads.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

static void check_width(const tg_job *job, char letter) {
    int64_t width = tg_job_extent(job, letter);
    if (width < 1 || width > TG_MAX_HEAD) {
        tg_job_refuse(job, "the width of %s must be from 1 to %d, not %" PRId64,
                      job->owners[letter - 'a'], TG_MAX_HEAD, width);
    }
}

void tg_heads_take(tg_job *job) {
    check_width(job, 'd');
    check_width(job, 'e');
    int64_t all = tg_job_extent(job, 'c');
    int64_t shared = tg_job_extent(job, 'h');
    if (shared == 0 || all < shared || all % shared != 0) {
        tg_job_refuse(job, "the %" PRId64 " heads of q must be a multiple of the %" PRId64 " of %s",
                      all, shared, job->owners['h' - 'a']);
    }
    tg_job_name(job, 'g', all / shared);

    const char *form = job->request->form;
    tg_job_feed_real(job, tg_form_has(form, 'x') ? tg_job_number(job, "scale", -FLT_MAX, FLT_MAX)
                                                 : 1 / sqrt((double)tg_job_extent(job, 'd')));
    if (tg_form_has(form, 't')) {
        tg_job_feed_real(job, tg_job_number(job, "logit_cap", FLT_MIN, FLT_MAX));
    }
}

void tg_heads_split(const tg_job *job, tg_argument *argument) {
    tg_argument_split(argument, 1, tg_job_extent(job, 'h'), tg_job_extent(job, 'g'));
}

tg_logits tg_heads_build_logits(tg_assembly *assembly) {
    tg_node *scale = tg_assembly_take(assembly);
    return (tg_logits){scale, tg_form_has(assembly->form, 't') ? tg_assembly_take(assembly) : NULL};
}
