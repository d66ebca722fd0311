// Helper functions for the distributions in the op table. This file is appended to scalar.cuh and
// compiled with it. Each function is a port of the Rust in normal.rs, saddle.rs or tails.rs of
// crates/tensor/src/scalar, where the method is explained.

INLINE double infinity() { return __longlong_as_double(0x7FF0000000000000ll); }

// Evaluates a polynomial at `x`, with the coefficient of the highest power first. The coefficients
// are arguments and not a table in memory, because an op's body is spliced into another kernel and
// could not take a table with it.
template <class... Rest> INLINE double poly(double x, double sum, Rest... rest) {
    ((sum = fma(sum, x, rest)), ...);
    return sum;
}

// The normal distribution

INLINE double normal_cdf(double z) {
    constexpr double HALF_ROOT = 0.7071067811865476, REST = -4.833646656726457e-17;
    double t = -z * HALF_ROOT, value = 0.5 * erfc(t);
    if (!(t >= 1 && t < 30)) return value;
    double lost = fma(-z, HALF_ROOT, -t) - z * REST;
    return value - value * lost * (2 * t + 1 / t);
}

INLINE double mills_ratio(double a) { return 1.2533141373155003 * erfcx(a * 0.7071067811865476); }

INLINE double far_series(double r) { return r * poly(r, 10395.0, -945.0, 105.0, -15.0, 3.0, -1.0); }

INLINE double normal_density(double z) {
    constexpr double PEAK = 0.3989422804014327;
    double a = fmin(fabs(z), 39.0), square = a * a, lost = -0.5 * fma(a, a, -square);
    return missing(z) ? z : fma(lost, PEAK, PEAK) * exp(-0.5 * square);
}

INLINE double normal_log_cdf(double z) {
    if (z > -35) {
        double tail = normal_cdf(-fabs(z));
        return z > 0 ? log1p(-tail) : log(tail);
    }
    return -0.5 * z * z - log(-z) - 0.9189385332046728 + log1p(far_series(1 / (z * z)));
}

INLINE double normal_quantile(double offset, double log_tail) {
    double root = sqrt(-log_tail), top, bottom;
    if (fabs(offset) <= 0.425) {
        double square = 0.180625 - offset * offset;
        top = fabs(offset) * poly(square,
        2509.0809287301227, 33430.57558358813, 67265.7709270087, 45921.95393154987,
        13731.69376550946, 1971.5909503065513, 133.14166789178438, 3.3871328727963665);
        bottom = poly(square,
        5226.495278852854, 28729.085735721943, 39307.89580009271, 21213.794301586597,
        5394.196021424751, 687.1870074920579, 42.31333070160091, 1.0);
    } else if (root <= 5) {
        top = poly(root - 1.6,
        0.0007745450142783414, 0.022723844989269184, 0.2417807251774506, 1.2704582524523684,
        3.6478483247632045, 5.769497221460691, 4.630337846156546, 1.4234371107496835);
        bottom = poly(root - 1.6,
        1.0507500716444169e-09, 0.0005475938084995345, 0.015198666563616457, 0.14810397642748008,
        0.6897673349851, 1.6763848301838038, 2.053191626637759, 1.0);
    } else if (root > 27) {
        double half = -log_tail;
#pragma unroll 1
        for (int round = 0; round < 6 && isfinite(half); round++)
            half = -log_tail - 0.5 * (2.5310242469692907 + log(half)) + log1p(far_series(0.5 / half));
        return copysign(2 * sqrt(0.5 * half), offset);
    } else {
        top = poly(root - 5,
        2.0103343992922881e-07, 2.7115555687434876e-05, 0.0012426609473880784, 0.026532189526576124,
        0.29656057182850487, 1.7848265399172913, 5.463784911164114, 6.657904643501103);
        bottom = poly(root - 5,
        2.0442631033899397e-15, 1.421511758316446e-07, 1.8463183175100548e-05,
        0.0007868691311456133, 0.014875361290850615, 0.1369298809227358, 0.599832206555888, 1.0);
    }
    return copysign(top / bottom, offset);
}

// Saddle-point densities

INLINE double log_factorial_slope(double x) {
    return poly(x - 0.5,
        -2.4438288719766535e-05, 3.836319985482305e-05, -2.8279840250191235e-05,
        4.4833079789849386e-05, -8.934554458794437e-05, 0.00014213326924167747,
        -0.00022128037061444673, 0.00035505833408580774, -0.0005736865290513754,
        0.0009306024860119905, -0.00152017151482217, 0.002505116983707709, -0.004173532336668687,
        0.007052495179223321, -0.012148851365939425, 0.021509909847906777, -0.03970703681666025,
        0.07856564482515771, -0.17741559645158836, 0.5561088984981336, -0.24156447527049044);
}

INLINE double stirling_rest(double x) {
    double log_x = log(x);
    if (x < 1) return x == 0 ? 0 : x * (log_factorial_slope(x) + 1 - log_x);
    double u = 1 / (x + 1), error = poly(u,
        12.321628049031723, -51.94012185699249, 103.94813489285633, -129.34405995673626,
        111.70271909977124, -70.66582668227102, 33.917921774005094, -12.504969306463806,
        3.644287239207766, -0.7743965118811493, 0.17776654841115913, 0.021670274474202167,
        0.04728376361477006, 0.04845528832031445, 0.052985081503579355, 0.059523452401986664,
        0.06746032700729818, 0.0749999998441611, 0.08055555555689956, 0.08333333333332874,
        0.08333333333333334);
    return fma(u, error, 0.5 * (1.8378770664093456 + log_x));
}

INLINE double near_deviance(double x, double v, double gap) {
    double series = poly(v * v,
        0.1563057780092285, 0.07492143795550767, 0.10845178394880015, 0.11734279061303197,
        0.13335178631449257, 0.1538454396486055, 0.18181819897962714, 0.2222222219823677,
        0.285714285716001, 0.39999999999999525, 0.6666666666666666);
    return v * fma(x * (v * v), series, gap);
}

INLINE double relative_gap(double x, double mean, double gap) { return 0.5 * gap / (0.5 * x + 0.5 * mean); }

INLINE double deviance(double x, double mean, double gap) {
    if (x == 0) return mean;
    if (mean == 0 || mean == infinity() || x == infinity()) return infinity();
    double v = relative_gap(x, mean, gap);
    if (fabs(v) < 1.0 / 3) return near_deviance(x, v, gap);
    // The quotient itself may be out of range.
    int high, low;
    double top = frexp(x, &high), bottom = frexp(mean, &low);
    return fma(x, fma(double(high - low), 0.6931471805599453, log(top / bottom)), -gap);
}

// Computes `deviance` for an `x` that is within a few standard deviations of a large mean.
INLINE double central_deviance(double x, double mean, double gap) {
    return near_deviance(x, relative_gap(x, mean, gap), gap);
}

INLINE bool is_fraction(double x) { return fabs(x - rint(x)) > 1e-9 * fmax(fabs(x), 1.0); }

INLINE double count(double x, bool warns, unsigned &flags) {
    return raise(flags, is_fraction(x) && warns, FRACTION, is_fraction(x) || x < 0 ? -1.0 : rint(x));
}

// The incomplete gamma and beta functions

constexpr double TOLERANCE = 0x1p-54, LARGE_SHAPE = 100, CENTRE = 4, SMALL_SHAPE = 0.5;
constexpr int MAX_TERMS = 400, EXPANSION_TERMS = 24;

struct Terms {
    double top, bottom;
};

template <class Next> INLINE double continued_fraction(double first, Next next) {
    Terms terms = next(1.0);
    double determinant = terms.top, older = 1, newer = terms.bottom, rest = determinant / newer;
#pragma unroll 1
    for (int m = 2; m < MAX_TERMS; m++) {
        terms = next(double(m));
        double newest = terms.bottom * newer + terms.top * older;
        older = newer;
        newer = newest;
        determinant *= -terms.top;
        double step = determinant / (older * newer);
        rest += step;
        if (fabs(step) <= TOLERANCE * (first + rest)) break;
        if (newer > 1e100) {
            double scale = 1 / newer;
            older *= scale;
            newer = 1;
            determinant = determinant * scale * scale;
        }
    }
    return 1 / (first + rest);
}

struct LowerTerms {
    double a, bx, x, y, gap, scale, below;

    __device__ __forceinline__ Terms operator()(double m) {
        double above = 1 / (a + (2 * m + 1)), before = a + (m - 1);
        double shared = m * ((bx - m * x) * scale);
        double top = (before * below) * ((before * x + bx) * below) * (shared * scale);
        double bottom = (m + (a + m) * above * (gap + 1 + m * (1 + y))) * scale + shared * below;
        below = above;
        return {top, bottom};
    }
};

struct LegendreTerms {
    double a, scale;

    __device__ __forceinline__ Terms operator()(double m) {
        return {m * scale * ((a - m) * scale), 1 + 2 * m * scale};
    }
};

INLINE double lower_fraction(double a, double bx, double x, double y, double gap) {
    double scale = 1 / (gap + 2), below = 1 / (a + 1), first = a * below * (gap + 1) * scale;
    return scale * continued_fraction(first, LowerTerms{a, bx, x, y, gap, scale, below});
}

INLINE double expansion(double z, double skew, double flatness) {
    double g[EXPANSION_TERMS], square[EXPANSION_TERMS];
    g[0] = square[0] = 1;
    g[1] = -skew / 3;
    square[1] = -2 * skew / 3;
    double older = mills_ratio(z), newer = 1, power = 1, sum = older + g[1], last = g[1];
#pragma unroll 1
    for (int k = 2; k < EXPANSION_TERMS; k++) {
        double twice = 0, thrice = 0;
#pragma unroll 1
        for (int j = 1; j < k; j++) {
            twice += g[j] * g[k - j];
            thrice += g[j] * square[k - j];
        }
        g[k] = (flatness * g[k - 2] - skew * square[k - 1] - twice - thrice) / (k + 2);
        square[k] = 2 * g[k] + twice;
        power *= z;
        double moment = power + (k - 1) * older, term = g[k] * moment;
        older = newer;
        newer = moment;
        sum += term;
        if (fabs(term) + fabs(last) <= TOLERANCE * sum) break;
        last = term;
    }
    return sum;
}

// Returns NaN where the Rust function of the same name returns None.
INLINE double small_upper(double a, double bx, double x, double lead) {
    double sum = 0, term = 1;
#pragma unroll 1
    for (int j = 1; j < MAX_TERMS; j++) {
        term *= (j * x - bx) / j;
        sum += term / (a + j);
        if (fabs(term) <= TOLERANCE * fabs(sum)) break;
    }
    return lead + a * sum > -0.6931471805599453 ? expm1(-lead) / a - sum : not_a_number();
}

INLINE double gamma_ratio(double a, double x) {
    if (!(a >= 0 && x >= 0)) return not_a_number();
    if (a == infinity() || x == 0) return 1;
    if (a == 0 || x == infinity()) return -0.0;
    double gap = a - x, sd = sqrt(a);
    if (a >= LARGE_SHAPE && fabs(gap) < CENTRE * sd) {
        double z = sqrt(2 * central_deviance(a, x, gap)), side = copysign(1.0, gap);
        return side * sd * expansion(z, -side / sd, 0);
    }
    if (gap <= -1) {
        double scale = 1 / (1 - gap);
        return -a * scale * continued_fraction(1, LegendreTerms{a, scale});
    }
    if (a >= LARGE_SHAPE) return a * lower_fraction(a, x, 0, 1, gap);
    if (a < SMALL_SHAPE) {
        double upper = small_upper(a, x, 0, a * (log(x) - log_factorial_slope(a)));
        if (!missing(upper)) return -a * upper * exp(x);
    }
    double sum = 1, term = 1;
#pragma unroll 1
    for (int k = 1; k < MAX_TERMS; k++) {
        term *= x / (a + k);
        sum += term;
        if (term <= TOLERANCE * sum) break;
    }
    return sum;
}

template <class... Rest> INLINE double series_change(double a, double u, double v, Rest... rest) {
    double series = 0, slope = 0;
    ((slope = slope * v * v + series, series = series * u * u + rest), ...);
    return -a * u * v * (series + v * (u + v) * slope);
}

INLINE double log_rising_power(double a, double b, double x) {
    double raised = 0;
#pragma unroll 1
    for (; b < 12; b += 1) raised += a / b * (1 + raised);
    double u = 1 / b, change = series_change(a, u, 1 / (a + b),
        1.0 / 156, -691.0 / 360360, 1.0 / 1188, -1.0 / 1680, 1.0 / 1260, -1.0 / 360, 1.0 / 12);
    return ((b - 0.5) * log1p(a * u) - a) + change + a * log(x * (a + b)) - log1p(raised);
}

INLINE void exchange(double &a, double &b) {
    double first = a;
    a = b;
    b = first;
}

INLINE double beta_ratio(double odds, double a, double b) {
    if (!(odds >= 0 && a > 0 && b > 0 && a + b < infinity())) return not_a_number();
    double y = 1 / (1 + odds), x = odds < 1e18 ? odds * y : 1;
    double gap = a * y - b * x, total = a + b, variance = fmin(a, b) * (fmax(a, b) / total);
    if (fmin(a, b) >= LARGE_SHAPE && fabs(gap) < CENTRE * sqrt(variance)) {
        double half = central_deviance(a, total * x, gap) + central_deviance(b, total * y, -gap);
        double sd = sqrt(variance), side = copysign(1.0, gap);
        return side * sd * expansion(sqrt(2 * half), side * (a - b) / total / sd, 1 / total);
    }
    double side = gap > x - y ? 1 : -1;
    if (side < 0) {
        exchange(a, b);
        exchange(x, y);
    }
    if (a < SMALL_SHAPE) {
        double upper = small_upper(a, b * x, x, log_rising_power(a, b, x) - a * log_factorial_slope(a));
        if (!missing(upper)) return -side * variance * upper * exp(-b * log1p(-x));
    }
    return side * variance * lower_fraction(a, b * x, x, y, side * gap);
}
