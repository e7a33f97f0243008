#include "client/cli/plan/plot.h"

#include "client/cli/command.h"
#include "client/cli/describe.h"
#include "client/cli/plan/report.h"

#include <math.h>
#include <stdio.h>

enum { LEFT = 80, RIGHT = 980, TOP = 16, BOTTOM = 470, MOST_TICKS = 10, LISTED = 10 };

/* is_page() knows it by its title and style. */
static const char HEAD[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src "
    "'unsafe-inline'\">"
    "\n<title>shardprop</title>\n<style>\n"
    ":root { color-scheme: light dark }\n"
    "body { max-width: 1000px; margin: 24px auto; padding: 0 16px; font: 14px/1.5 system-ui, "
    "sans-serif }\n"
    "h1 { font-size: 22px; margin: 0; overflow-wrap: anywhere } h2 { font-size: 15px }\n"
    "text { fill: currentColor; font-size: 12px } line { stroke: #8884 }\n"
    ".limit { stroke: #c0332b; stroke-dasharray: 6 4 } circle { fill: currentColor }\n"
    ".none { color: #3d6fe6 } .selective { color: #12a594 } .full { color: #ee7a2e }\n"
    ".over { opacity: .25 } .best { fill: none; stroke: currentColor; stroke-width: 2 }\n"
    "td { padding: 2px 24px 2px 0 } pre { background: #8882; padding: 12px; overflow: auto }\n"
    "</style>\n";

/* A logarithmic one, between whole powers of two. */
struct axis {
    double unit;
    int low, high;
};

static void widen(struct axis *axis, double value)
{
    double power = log2(fmax(value, 1) / axis->unit);
    axis->low = (int)fmin(axis->low, floor(power));
    axis->high = (int)fmax(axis->high, floor(power) + 1);
}

static double place(struct axis axis, double value, int start, int end)
{
    return start +
           (end - start) * (log2(fmax(value, 1) / axis.unit) - axis.low) / (axis.high - axis.low);
}

static void write_text(FILE *out, const char *text)
{
    for (; *text; text++)
        fprintf(out, strchr("<>&", *text) ? "&#%d;" : "%c", *text);
}

static void write_grid(FILE *out, struct axis time, struct axis memory)
{
    for (int power = time.low; power <= time.high;
         power += 1 + (time.high - time.low) / MOST_TICKS) {
        double us = ldexp(time.unit, power), x = place(time, us, LEFT, RIGHT);
        fprintf(out,
                "<line x1='%.1f' x2='%.1f' y1='%d' y2='%d'/><text x='%.1f' y='%d' "
                "text-anchor='middle'>%s</text>\n",
                x, x, TOP, BOTTOM, x, BOTTOM + 18, time_text(us).text);
    }
    for (int power = memory.low; power <= memory.high;
         power += 1 + (memory.high - memory.low) / MOST_TICKS) {
        double bytes = ldexp(memory.unit, power), y = place(memory, bytes, BOTTOM, TOP);
        fprintf(out,
                "<line x1='%d' x2='%d' y1='%.1f' y2='%.1f'/><text x='%d' y='%.1f' "
                "text-anchor='end'>%s</text>\n",
                LEFT, RIGHT, y, y, LEFT - 8, y + 4, bytes_text(bytes).text);
    }
    fprintf(out, "<text x='%d' y='%d' text-anchor='middle'>estimated time of a step</text>\n",
            (LEFT + RIGHT) / 2, BOTTOM + 40);
}

static void write_plot(FILE *out, const struct search *search)
{
    struct axis time = {1e6, INT16_MAX, INT16_MIN}, memory = {1, INT16_MAX, INT16_MIN};
    size_t count = 0;
    for (; count < search->count && !search->candidates[count].problem; count++) {
        widen(&time, search->candidates[count].time_us);
        widen(&memory, search->candidates[count].peak_bytes);
    }
    double usable = usable_bytes(&search->gpu);
    widen(&memory, usable);
    fputs("<svg viewBox='0 0 1010 520' role='img' aria-label='Peak memory against step time'>\n",
          out);
    write_grid(out, time, memory);
    double limit = place(memory, usable, BOTTOM, TOP);
    fprintf(out,
            "<line class='limit' x1='%d' x2='%d' y1='%.1f' y2='%.1f'/><text x='%d' y='%.1f' "
            "text-anchor='end'>%s fit</text>\n",
            LEFT, RIGHT, limit, limit, RIGHT - 4, limit - 6, bytes_text(usable).text);
    while (count--) {
        const struct candidate *c = &search->candidates[count];
        json_auto_t *words = describe_candidate(c);
        double x = place(time, c->time_us, LEFT, RIGHT),
               y = place(memory, c->peak_bytes, BOTTOM, TOP);
        if (!count && c->fits)
            fprintf(out, "<circle class='best' cx='%.1f' cy='%.1f' r='9'/>\n", x, y);
        fprintf(
            out,
            "<circle class='%s%s' cx='%.1f' cy='%.1f' r='4'><title>%s: %s, %s</title></circle>\n",
            checkpointing_names[c->checkpointing], c->fits ? "" : " over", x, y,
            json_string_value(words), bytes_text(c->peak_bytes).text, time_text(c->time_us).text);
    }
    fputs("</svg>\n<p>Checkpointing:", out);
    for (int level = 0; level < CHECKPOINT_LEVELS; level++)
        fprintf(out, " <span class='%s'>● %s</span>", checkpointing_names[level],
                checkpointing_names[level]);
    fputs(". The ring marks the best. Point at a dot for its set-up.</p>\n", out);
}

static void write_fastest(FILE *out, const struct search *search, const char *setup)
{
    fputs("<h2>The fastest that fit</h2>\n<table>\n", out);
    for (size_t i = 0; i < search->fitting && i < LISTED; i++) {
        const struct candidate *c = &search->candidates[i];
        json_auto_t *words = describe_candidate(c);
        fprintf(out, "<tr><td>%s<td>%s<td>%s\n", time_text(c->time_us).text,
                bytes_text(c->peak_bytes).text, json_string_value(words));
    }
    fputs("</table>\n<h2>Setting up the best</h2>\n<pre>", out);
    write_text(out, setup);
    fputs("</pre>\n", out);
}

bool plot_write(const struct search *search, const char *path, const char *title, const char *setup)
{
    FILE *out = fopen(path, "we");
    if (!out)
        return !complain("cannot write %s: %m", path);
    fprintf(out, "%s<h1>", HEAD);
    write_text(out, title);
    fprintf(out,
            "</h1>\n<p>On %s × %s, with %s samples in a step. Times are estimates by a roofline, "
            "not measurements. " NOT_SEARCHED "</p>\n"
            "<h2>Peak memory of a GPU, against time</h2>\n",
            count_text(search->job.gpus).text, search->gpu.name,
            count_text(search->job.samples).text);
    write_plot(out, search);
    if (setup)
        write_fastest(out, search, setup);
    bool failed = ferror(out);
    return (fclose(out) == 0 && !failed) || !complain("cannot write %s: %m", path);
}
