/* The plans of a graph as one HTML page. page/ has its sources. */
#pragma once

#include "client/cli/graph/model.h"

#include <stdio.h>

struct page {
    const struct model *model;
    json_t *plans;
    /* Layers repeat, so the page holds each value once, and its steps hold indexes. */
    json_t *pool, *pool_indexes;
};

void page_init(struct page *page, const struct model *model);
void page_add_plan(struct page *page, json_t *plan);

/* Complains and returns false on failure. */
bool page_write(struct page *page, const char *path, const char *title);

void page_destroy(struct page *page);

/* Whether page_write() wrote this file, in any release. */
bool is_page(FILE *file);
