/* With these, floor() and ceil(), which compile to instructions, a start does not spend time loading libm. */
#pragma once

#include <math.h>

static inline double larger(double a, double b)
{
    return a > b ? a : b;
}

static inline double smaller(double a, double b)
{
    return a < b ? a : b;
}

static inline double rounded(double number)
{
    return floor(number + 0.5);
}
