// The colour of one pixel of a view. The window and batches share it.

// `ray` passes through the pixel's centre, and moves by `ray_dx` and `ray_dy` per pixel.
// With ANTIALIAS, the result is the mean of `sample_count` samples per axis.
vec3 sample_pixel(vec3 ray, vec3 ray_dx, vec3 ray_dy, int sample_count) {
#if ANTIALIAS
    float spacing = 1.0 / float(sample_count);
    vec3 sum = vec3(0.0);
    for (int row = 0; row < sample_count; row++) {
        vec3 row_ray = ray + ((float(row) + 0.5) * spacing - 0.5) * ray_dy;
        for (int column = 0; column < sample_count; column++) {
            vec3 sample_ray = row_ray + ((float(column) + 0.5) * spacing - 0.5) * ray_dx;
            sum += clamp(sample_direction(sample_ray), 0.0, 1.0);
        }
    }
    return sum * (spacing * spacing);
#else
    return clamp(sample_direction(ray), 0.0, 1.0);
#endif
}

// Sets `sum` to the value of `samples`, an expression that calls sample_pixel. A projection that defines
// HAS_SECOND_PASS returns one weighted sample per pass, and sets `needs_second_pass` on a seam. This is a
// loop because software OpenGL runs both sides of a branch, but ends a loop when all its pixels are done.
#ifdef HAS_SECOND_PASS
#define SUM_PASSES(type, sum, samples) type sum = type(0.0); is_second_pass = needs_second_pass = false; do { sum += samples; is_second_pass = needs_second_pass && !is_second_pass; } while (is_second_pass)
#else
#define SUM_PASSES(type, sum, samples) type sum = samples
#endif
