// Shared by the panoramic projections.

// 2 atan(t) / pi for t in [-1, 1]. It is faster than the built-in atan, and identical on all
// drivers. Abramowitz and Stegun 4.4.49; the error is about 1e-7.
float approximate_atan(float t) {
    const float PI = 3.141592653589793;
    float s = t * t, q = s * s;
    float low = (0.9999993329 - 0.3332985605 * s) + (0.1994653599 - 0.1390853351 * s) * q;
    float high = (0.0964200441 - 0.0559098861 * s) + (0.0218612288 - 0.0040540580 * s) * q;
    return (low + high * (q * q)) * (t * (2.0 / PI));
}

// From a world direction to the axes of the recording camera.
vec3 rotate_to_source(vec3 direction) {
#ifdef ROTATION
    return direction * mat3(ROTATION);
#else
    return direction;
#endif
}
