#include "core/meta/release.h"

const char *const release_versions[RELEASE_COUNT] = {
#define X(name, version) version,
    EACH_RELEASE(X)
#undef X
};

static bool skip_digits(struct text *text)
{
    size_t before = text->length;
    for (; text->length && *text->at >= '0' && *text->at <= '9'; text->length--)
        text->at++;
    return text->length < before;
}

bool torch_build_parse(struct text version, struct torch_build *build)
{
    struct text rest = version;
    if (!skip_digits(&rest) || !text_skip(&rest, ".") || !skip_digits(&rest))
        return false;
    size_t minor_end = version.length - rest.length;
    if (text_skip(&rest, ".") && !skip_digits(&rest))
        return false;
    if (text_skip(&rest, ".post"))
        skip_digits(&rest);
    bool is_final = !rest.length || text_skip(&rest, "+");

    *build = (struct torch_build){version, NEWEST_RELEASE, .lacks_rules = true,
                                  .is_rocm = text_skip(&rest, "rocm")};
    for (enum release release = 0; is_final && release < RELEASE_COUNT; release++) {
        const char *known = release_versions[release];
        if (!strncmp(known, version.at, minor_end) && known[minor_end] == '.') {
            build->release = release;
            build->lacks_rules = false;
        }
    }
    return true;
}
