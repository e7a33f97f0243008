#include "proto/text/suggest.h"

#include <ctype.h>
#include <stdlib.h>
#include <sys/param.h>

enum { LONGEST = 127 };

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* How many letters must be added, dropped, changed or swapped with a neighbour. Case is free. */
static int edit_distance(struct text a, struct text b)
{
    int rows[3][LONGEST + 1] = {0};
    for (size_t j = 0; j <= b.length; j++)
        rows[0][j] = (int)j;
    for (size_t i = 1; i <= a.length; i++) {
        int *row = rows[i % 3];
        const int *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        row[0] = (int)i;
        for (size_t j = 1; j <= b.length; j++) {
            int changed = above[j - 1] + !same_letter(a.at[i - 1], b.at[j - 1]);
            int added = MIN(above[j], row[j - 1]) + 1;
            row[j] = MIN(changed, added);
            if (i > 1 && j > 1 && same_letter(a.at[i - 1], b.at[j - 2]) &&
                same_letter(a.at[i - 2], b.at[j - 1]))
                row[j] = MIN(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a.length % 3][b.length];
}

static bool has_same_shape(struct text a, struct text b)
{
    bool same = a.length == b.length;
    for (size_t i = 0; same && i < a.length; i++)
        same = !isupper((unsigned char)a.at[i]) == !isupper((unsigned char)b.at[i]);
    return same;
}

void suggestion_consider(struct suggestion *suggestion, struct text name)
{
    struct text word = suggestion->word;
    if (word.length > LONGEST || name.length > LONGEST)
        return;
    int allowed = name.length < 6 ? 1 : name.length < 16 ? 2 : 3;
    if (suggestion->best.at) {
        bool wins_a_tie = has_same_shape(word, name) && !has_same_shape(word, suggestion->best);
        allowed = MIN(allowed, suggestion->distance - !wins_a_tie);
    }
    if (abs((int)word.length - (int)name.length) > allowed)
        return;
    int distance = edit_distance(word, name);
    if (distance <= allowed) {
        suggestion->best = name;
        suggestion->distance = distance;
    }
}
