#include "core/meta/local.h"
