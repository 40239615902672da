// The problems in OpenCL C. GROUP is the size of a one-dimensional work-group.
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#ifndef GROUP
#define GROUP 256
#endif

// The powers cost many times the rest of a step, so the bias corrections come from the host's table.
kernel void adam(global float *restrict p, global float *restrict m, global float *restrict v,
                 global const float *restrict g, float b1, float b2, float eps, float grad_scale,
                 float step_size, float decay, int steps, global const float2 *restrict bias) {
    size_t i = get_global_id(0);
    float gradient = g[i] / grad_scale, parameter = p[i], mean = m[i], square = v[i];
    for (int t = 0; t < steps; t++) {
        mean = b1 * mean + (1 - b1) * gradient;
        square = b2 * square + (1 - b2) * gradient * gradient;
        parameter -= step_size * (mean * bias[t].x * rsqrt(square * bias[t].y + eps) + decay * parameter);
    }
    p[i] = parameter, m[i] = mean, v[i] = square;
}

kernel void fir(global double *restrict out, global const double *restrict x, constant double *c, int taps) {
    size_t i = get_global_id(0);
    double total = 0;
    for (int j = 0; j < taps; j++)
        total += c[j] * x[i + j];
    out[i] = total;
}

#define MODULUS 2147483647

double potential(double x, double y, double a, double b) {
    double u = x / (a * a), v = y / (b * b);
    return 2 * (u * u + v * v) + 1 / (a * a) + 1 / (b * b);
}

double draw(long *state) {
    *state = *state * 16807 % MODULUS;
    return (double)*state / MODULUS;
}

double move(long *state, double stride) {
    if (draw(state) >= 0.5)
        return 0;
    return draw(state) < 0.5 ? -stride : stride;
}

kernel void feynman_kac(global double *estimates, int n, int paths, long seed, double a, double b, double h,
                        double stride) {
    int column = get_global_id(0), row = get_global_id(1), span = n - 1;
    int p = 2 * row - span, q = column - span;
    if (p * p + q * q > span * span)
        return;
    long state = seed;
    double total = 0;
    for (int path = 0; path < paths; path++) {
        double x = a * p / span, y = b * q / span, weight = 1, v_old = potential(x, y, a, b);
        do {
            x += move(&state, stride);
            y += move(&state, stride);
            double v_new = potential(x, y, a, b);
            weight -= 0.5 * h * weight * (v_new * (1 - h * v_old) + v_old);
            v_old = v_new;
        } while ((x / a) * (x / a) + (y / b) * (y / b) < 1 - 1e-12);
        total += weight;
    }
    estimates[row * (2 * n - 1) + column] = total / paths;
}

kernel void jacobi_2d(global double *restrict next, global const double *restrict old, long n) {
    size_t at = (get_global_id(1) + 1) * n + get_global_id(0) + 1;
    next[at] = 0.2 * (old[at] + old[at - 1] + old[at + 1] + old[at + n] + old[at - n]);
}

// Leaves the combination of every work-item's value in scratch[0].
#define TREE(scratch, value, combine)                            \
    scratch[t] = value;                                          \
    for (int step = GROUP / 2; step > 0; step /= 2) {            \
        barrier(CLK_LOCAL_MEM_FENCE);                            \
        if (t < step)                                            \
            scratch[t] = combine(scratch[t], scratch[t + step]); \
    }                                                            \
    barrier(CLK_LOCAL_MEM_FENCE)
#define ADD(a, b) ((a) + (b))

// A work-group for each row. With a GROUP of 1 this is the plain loop that suits a CPU.
kernel void softmax(global float *restrict out, global const float *restrict x, int n) {
    local float peaks[GROUP], totals[GROUP];
    int t = get_local_id(0);
    x += get_group_id(0) * n, out += get_group_id(0) * n;
    float peak = -INFINITY, total = 0;
    for (int j = t; j < n; j += GROUP)
        peak = max(peak, x[j]);
    TREE(peaks, peak, max);
    for (int j = t; j < n; j += GROUP)
        total += out[j] = exp(x[j] - peaks[0]);
    TREE(totals, total, ADD);
    float scale = 1 / totals[0];
    for (int j = t; j < n; j += GROUP)
        out[j] *= scale;
}

// Each work-group leaves one partial sum; a second launch, of one group, adds those.
kernel void reduction(global double *restrict sums, global const double *restrict x, long n) {
    local double scratch[GROUP];
    int t = get_local_id(0);
    long share = (n + get_num_groups(0) - 1) / get_num_groups(0), first = get_group_id(0) * share;
    long end = min(first + share, n);
    double total = 0;
    for (long i = first + t; i < end; i += GROUP)
        total += x[i];
    TREE(scratch, total, ADD);
    if (t == 0)
        sums[get_group_id(0)] = scratch[0];
}

#define TILE 16

kernel void matmul(global double *restrict c, global const double *restrict a,
                   global const double *restrict b, long n) {
    local double a_tile[TILE][TILE], b_tile[TILE][TILE];
    size_t x = get_local_id(0), y = get_local_id(1), j = get_global_id(0), i = get_global_id(1);
    double total = 0;
    for (long start = 0; start < n; start += TILE) {
        a_tile[y][x] = a[i * n + start + x];
        b_tile[y][x] = b[(start + y) * n + j];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < TILE; k++)
            total += a_tile[y][k] * b_tile[k][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    c[i * n + j] = total;
}

// Local memory is only a copy on a CPU. Here a work-item keeps a whole tile of C to itself.
kernel void matmul_private(global double *restrict c, global const double *restrict a,
                           global const double *restrict b, long n) {
    size_t left = get_global_id(0) * TILE, top = get_global_id(1) * TILE;
    for (size_t i = top; i < top + TILE; i += 4) {
        double sums[4][TILE] = {{0}};
        for (long k = 0; k < n; k++)
#pragma unroll
            for (int y = 0; y < 4; y++)
#pragma unroll
                for (int x = 0; x < TILE; x++)
                    sums[y][x] += a[(i + y) * n + k] * b[k * n + left + x];
        for (int y = 0; y < 4; y++)
            for (int x = 0; x < TILE; x++)
                c[(i + y) * n + left + x] = sums[y][x];
    }
}

kernel void sparse_product(global double *restrict y, global const int *restrict starts,
                           global const int *restrict columns, global const double *restrict values,
                           global const double *restrict x) {
    size_t row = get_global_id(0);
    double total = 0;
    for (int at = starts[row]; at < starts[row + 1]; at++)
        total += values[at] * x[columns[at]];
    y[row] = total;
}

kernel void lennard_jones(global double *restrict forces, global const double *restrict places,
                          global const int *restrict neighbours, global const int *restrict counts, double cutoff,
                          long most) {
    size_t i = get_global_id(0);
    double fx = 0, fy = 0, fz = 0;
    for (int k = 0; k < counts[i]; k++) {
        long j = neighbours[i * most + k];
        double dx = places[3 * i] - places[3 * j], dy = places[3 * i + 1] - places[3 * j + 1];
        double dz = places[3 * i + 2] - places[3 * j + 2], squared = dx * dx + dy * dy + dz * dz;
        if (squared < cutoff * cutoff) {
            double inverse = 1 / squared, sixth = inverse * inverse * inverse;
            double strength = 24 * inverse * sixth * (2 * sixth - 1);
            fx += strength * dx, fy += strength * dy, fz += strength * dz;
        }
    }
    forces[3 * i] = fx, forces[3 * i + 1] = fy, forces[3 * i + 2] = fz;
}

kernel void nearest_centre(global int *restrict labels, global const float *restrict points,
                           global const float *restrict centres, long count, long width) {
    size_t i = get_global_id(0);
    int best = 0;
    float least = INFINITY;
    for (int c = 0; c < count; c++) {
        float distance = 0;
        for (int d = 0; d < width; d++) {
            float gap = points[i * width + d] - centres[c * width + d];
            distance += gap * gap;
        }
        if (distance < least)
            best = c, least = distance;
    }
    labels[i] = best;
}

void flux(double *out, global const double *cell, int axis, double gravity) {
    double depth = cell[0], along = cell[1 + axis], speed = along / depth;
    out[0] = along, out[1 + axis] = along * speed + 0.5 * gravity * depth * depth;
    out[2 - axis] = cell[2 - axis] * speed;
}

kernel void shallow_water(global double *restrict new, global const double *restrict q, double ratio,
                          double gravity, long n) {
    size_t at = 3 * ((get_global_id(1) + 1) * n + get_global_id(0) + 1);
    double west[3], east[3], south[3], north[3];
    flux(west, q + at - 3 * n, 0, gravity), flux(east, q + at + 3 * n, 0, gravity);
    flux(south, q + at - 3, 1, gravity), flux(north, q + at + 3, 1, gravity);
#pragma unroll
    for (int c = 0; c < 3; c++) {
        double mean = 0.25 * (q[at - 3 * n + c] + q[at + 3 * n + c] + q[at - 3 + c] + q[at + 3 + c]);
        new[at + c] = mean - 0.5 * ratio * (east[c] - west[c] + north[c] - south[c]);
    }
}

kernel void standardise(global double *restrict out, global const double *restrict x, long n) {
    x += get_global_id(0) * n, out += get_global_id(0) * n;
    double mean = 0, variance = 0;
    for (int k = 0; k < n; k++)
        mean += x[k];
    mean /= n;
    for (int k = 0; k < n; k++)
        variance += (x[k] - mean) * (x[k] - mean);
    double scale = 1 / sqrt(variance / n + 1e-5);
    for (int k = 0; k < n; k++)
        out[k] = (x[k] - mean) * scale;
}

kernel void push_particles(global double *restrict new, global const double *restrict particles,
                           global const double *restrict field, double dt, long width) {
    size_t p = 4 * get_global_id(0);
    long i = particles[p], j = particles[p + 1];
    double u = particles[p] - i, v = particles[p + 1] - j;
    for (int c = 0; c < 2; c++) {
        long low = 2 * (i * width + j) + c, high = low + 2 * width;
        double force = (1 - u) * ((1 - v) * field[low] + v * field[low + 2]);
        force += u * ((1 - v) * field[high] + v * field[high + 2]);
        double velocity = particles[p + 2 + c] + dt * force;
        new[p + 2 + c] = velocity, new[p + c] = particles[p + c] + dt * velocity;
    }
}

float normal(float x) { return 0.5f * erfc(-x * M_SQRT1_2_F); }

kernel void black_scholes(global float *restrict calls, global const float *restrict spots,
                          global const float *restrict strikes, global const float *restrict years, float rate,
                          float volatility) {
    size_t i = get_global_id(0);
    float spread = volatility * sqrt(years[i]);
    float d = (log(spots[i] / strikes[i]) + rate * years[i]) / spread + 0.5f * spread;
    calls[i] = spots[i] * normal(d) - strikes[i] * exp(-rate * years[i]) * normal(d - spread);
}

// A work-group for each row. With a GROUP of 1 this is the plain loop that suits a CPU.
kernel void row_scan(global float *restrict out, global const float *restrict x, int n) {
    int t = get_local_id(0);
    x += get_group_id(0) * n, out += get_group_id(0) * n;
    float carried = 0;
#if GROUP == 1
    for (int j = 0; j < n; j++)
        out[j] = carried += x[j];
#else
    local float sums[2][GROUP];
    for (int start = 0; start < n; start += GROUP) {
        int side = 0;
        sums[side][t] = start + t < n ? x[start + t] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int step = 1; step < GROUP; step *= 2, side = 1 - side) {
            sums[1 - side][t] = t >= step ? sums[side][t] + sums[side][t - step] : sums[side][t];
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        if (start + t < n)
            out[start + t] = carried + sums[side][t];
        carried += sums[side][GROUP - 1];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
#endif
}

kernel void face_normals(global float *restrict normals, global const float *restrict vertices,
                         global const int *restrict triangles) {
    size_t t = 3 * get_global_id(0);
    float u[3], v[3];
    for (int c = 0; c < 3; c++) {
        u[c] = vertices[3 * triangles[t + 1] + c] - vertices[3 * triangles[t] + c];
        v[c] = vertices[3 * triangles[t + 2] + c] - vertices[3 * triangles[t] + c];
    }
    float x = u[1] * v[2] - u[2] * v[1], y = u[2] * v[0] - u[0] * v[2], z = u[0] * v[1] - u[1] * v[0];
    float size = sqrt(x * x + y * y + z * z);
    normals[t] = x / size, normals[t + 1] = y / size, normals[t + 2] = z / size;
}

kernel void tridiagonal(global double *restrict x, global double *restrict factors,
                        global const double *restrict diagonal, global const double *restrict right, double beside,
                        long n) {
    size_t row = get_global_id(0) * n;
    double factor = 0, value = 0;
    for (long k = 0; k < n; k++) {
        double pivot = 1 / (diagonal[row + k] - beside * factor);
        factor = beside * pivot, value = (right[row + k] - beside * value) * pivot;
        factors[row + k] = factor, x[row + k] = value;
    }
    for (long k = n - 2; k >= 0; k--)
        x[row + k] -= factors[row + k] * x[row + k + 1];
}

kernel void colour_filter(global float *restrict out, global const float *restrict image,
                          global const float *restrict weights, long n, long side, long colours) {
    size_t j = get_global_id(0), i = get_global_id(1);
    for (long c = 0; c < colours; c++) {
        float total = 0;
        for (long di = 0; di < side; di++)
            for (long dj = 0; dj < side; dj++)
                total += weights[di * side + dj] * image[((i + di) * (n + side - 1) + j + dj) * colours + c];
        out[(i * n + j) * colours + c] = total;
    }
}
